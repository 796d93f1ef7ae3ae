//! The certificate parser, the name check and the chain check.
//!
//! Random bytes never carry a valid signature, so the input is not a certificate. It is a list of
//! edits to a sound chain of a server, an intermediate and a root, which this target builds. An
//! edit of a field is made before signing, and so reaches the checks behind the signature. An edit
//! of a finished certificate reaches the parser, and must never get a forgery accepted.

#![no_main]

// The wire crate keeps these modules private, so they are compiled again here.
#[path = "../../wire/src/tls/chain.rs"]
#[allow(dead_code, reason = "the public roots sign nothing that this target can make")]
mod chain;
#[path = "../../wire/src/tls/der.rs"]
mod der;
#[path = "../../wire/src/tls/name.rs"]
mod name;
#[path = "../../wire/src/tls/x509.rs"]
mod x509;

use std::sync::LazyLock;
use std::time::Duration;

use ring::signature::{Ed25519KeyPair, KeyPair};
use rustls::pki_types::UnixTime;

use chain::Roots;
use der::{BIT_STRING, OCTET_STRING, OID, SEQUENCE};
use x509::Certificate;

const HOST: &str = "db.example.test";
/// A day in 2023.
const NOW: u64 = 1_700_000_000;
const ED25519: &[u8] = b"\x30\x05\x06\x03\x2b\x65\x70";

/// Those of the server, the intermediate, the root, and a stranger who signs nothing in the chain.
static KEYS: LazyLock<[Ed25519KeyPair; 4]> =
    LazyLock::new(|| [0, 1, 2, 3].map(|n| Ed25519KeyPair::from_seed_unchecked(&[n; 32]).unwrap()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut host = HOST.as_bytes().to_vec();
    let mut drafts = [Draft::server(), Draft::authority("middle"), Draft::authority("root")];
    let edits = Edit::read_all(input);
    let apply = |place: usize, bytes: &mut Vec<u8>| {
        edits.iter().filter(|edit| edit.place == place).for_each(|edit| edit.apply(bytes));
    };

    let fields = drafts.iter_mut().flat_map(Draft::fields).chain([&mut host]);
    fields.enumerate().for_each(|(place, field)| apply(place, field));
    let issued = [0, 1, 2].map(|n| drafts[n].sign(&KEYS[n], &KEYS[(n + 1).min(2)]));
    let mut sent = issued.clone();
    sent.iter_mut().enumerate().for_each(|(n, der)| apply(FIRST_FINISHED + n, der));

    for der in sent.iter().map(Vec::as_slice).chain([input]) {
        inspect(der, &String::from_utf8_lossy(&host));
    }
    let [server, middle, root] = &sent;
    let is_accepted = leads_to(root, server, middle);
    if edits.is_empty() {
        assert!(is_accepted, "the sound chain is refused");
        name::check(&Certificate::parse(server).unwrap(), HOST).unwrap();
    }
    if is_accepted && server != root {
        check_accepted(&sent, &issued);
        let stranger = drafts[2].sign(&KEYS[3], &KEYS[3]);
        assert!(!leads_to(&stranger, server, middle), "a root with another key is accepted");
    }
});

/// Runs everything that reads a single certificate.
fn inspect(der: &[u8], host: &str) {
    x509::certificate_expiry(der);
    let Some(certificate) = Certificate::parse(der) else { return };
    certificate.binding_hash();
    if name::check(&certificate, host).is_ok() && host.parse::<std::net::IpAddr>().is_err() {
        // A wildcard stands for the first label only, so the rest must stand in the certificate.
        let domain = host.split_once('.').map_or(host, |(_, domain)| domain).to_ascii_lowercase();
        let mut names =
            certificate.extensions.dns_names.iter().copied().chain(certificate.common_name());
        assert!(
            names.any(|name| String::from_utf8_lossy(name).to_ascii_lowercase().ends_with(&domain))
        );
    }
}

fn leads_to(root: &[u8], server: &[u8], middle: &[u8]) -> bool {
    #[allow(deprecated, reason = "the wire crate uses this provider")]
    let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms;
    let now = UnixTime::since_unix_epoch(Duration::from_secs(NOW));
    let roots = Roots::Listed(vec![root.to_vec().into()]);
    Certificate::parse(server)
        .is_some_and(|server| roots.verify(&server, &[middle.into()], now, algorithms.all).is_ok())
}

/// What must hold for the server's and the intermediate's certificates in an accepted chain.
fn check_accepted(sent: &[Vec<u8>; 3], issued: &[Vec<u8>; 3]) {
    for (sent, issued) in sent.iter().zip(issued).take(2) {
        // rustls may read an intermediate that our own parser turns down.
        let Some(sent) = Certificate::parse(sent) else { continue };
        let signed = der::Reader(issued).enter(SEQUENCE).unwrap().any().unwrap().whole;
        assert_eq!(sent.signed, signed, "a change after signing is accepted");
        assert!((sent.not_before..=sent.not_after).contains(&NOW), "wrong dates are accepted");
    }
    if let Some(middle) = Certificate::parse(&sent[1]) {
        assert_eq!(middle.extensions.is_ca, Some(true), "an issuer that is no CA is accepted");
    }
}

/// Places are numbered: the fields of the three drafts, the host, then the finished certificates.
const FIRST_FINISHED: usize = 3 * Draft::FIELDS + 1;

/// Replaces some bytes of one place.
struct Edit<'a> {
    place: usize,
    offset: usize,
    removed: usize,
    inserted: &'a [u8],
}

impl<'a> Edit<'a> {
    /// Each edit is a byte each for the place, the offset and both lengths, then the new bytes.
    fn read_all(mut input: &'a [u8]) -> Vec<Self> {
        let mut edits = Vec::new();
        while let Some((head, rest)) = input.split_first_chunk::<4>() {
            let [place, offset, removed, length] = head.map(usize::from);
            let (inserted, rest) = rest.split_at(length.min(rest.len()));
            edits.push(Self { place: place % (FIRST_FINISHED + 3), offset, removed, inserted });
            input = rest;
        }
        edits
    }

    fn apply(&self, bytes: &mut Vec<u8>) {
        let start = self.offset.min(bytes.len());
        let end = (start + self.removed).min(bytes.len());
        bytes.splice(start..end, self.inserted.iter().copied());
    }
}

/// The fields of a certificate that is not signed yet. Signing works out the lengths around them.
struct Draft {
    version: Vec<u8>,
    algorithm: Vec<u8>,
    issuer: Vec<u8>,
    validity: Vec<u8>,
    subject: Vec<u8>,
    alternative_names: Vec<u8>,
    basic_constraints: Vec<u8>,
    other_extensions: Vec<u8>,
}

impl Draft {
    const FIELDS: usize = 8;

    fn server() -> Self {
        let names = [element(0x82, b"*.example.test"), element(0x87, &[127, 0, 0, 1])];
        let server_auth = element(SEQUENCE, &element(OID, &[0x2b, 6, 1, 5, 5, 7, 3, 1]));
        Self {
            issuer: b"middle".into(),
            alternative_names: names.concat(),
            basic_constraints: Vec::new(),
            other_extensions: extension(37, &server_auth),
            ..Self::authority(HOST)
        }
    }

    fn authority(subject: &str) -> Self {
        let may_sign_certificates = element(BIT_STRING, &[2, 4]);
        Self {
            version: b"\xa0\x03\x02\x01\x02".into(),
            algorithm: ED25519.into(),
            issuer: b"root".into(),
            validity: [element(0x17, b"200101000000Z"), element(0x18, b"20500101000000Z")].concat(),
            subject: subject.into(),
            alternative_names: Vec::new(),
            // A CA, with at most one intermediate below it.
            basic_constraints: b"\x01\x01\xff\x02\x01\x01".into(),
            other_extensions: extension(15, &may_sign_certificates),
        }
    }

    fn fields(&mut self) -> [&mut Vec<u8>; Self::FIELDS] {
        [
            &mut self.version,
            &mut self.algorithm,
            &mut self.issuer,
            &mut self.validity,
            &mut self.subject,
            &mut self.alternative_names,
            &mut self.basic_constraints,
            &mut self.other_extensions,
        ]
    }

    fn sign(&self, own: &Ed25519KeyPair, issuer: &Ed25519KeyPair) -> Vec<u8> {
        let mut extensions = self.other_extensions.clone();
        for (id, contents) in [(17, &self.alternative_names), (19, &self.basic_constraints)] {
            if !contents.is_empty() {
                extensions.extend(extension(id, &element(SEQUENCE, contents)));
            }
        }
        let signed = sequence(&[
            &self.version,
            b"\x02\x01\x01",
            &self.algorithm,
            &distinguished_name(&self.issuer),
            &element(SEQUENCE, &self.validity),
            &distinguished_name(&self.subject),
            &sequence(&[ED25519, &bits(own.public_key().as_ref())]),
            &element(0xa3, &element(SEQUENCE, &extensions)),
        ]);
        sequence(&[&signed, &self.algorithm, &bits(issuer.sign(&signed).as_ref())])
    }
}

fn distinguished_name(common_name: &[u8]) -> Vec<u8> {
    let attribute = sequence(&[&element(OID, &[0x55, 4, 3]), &element(0x0c, common_name)]);
    element(SEQUENCE, &element(0x31, &attribute))
}

/// A critical extension whose OID is 2.5.29.`id`.
fn extension(id: u8, value: &[u8]) -> Vec<u8> {
    sequence(&[&element(OID, &[0x55, 29, id]), b"\x01\x01\xff", &element(OCTET_STRING, value)])
}

fn bits(bytes: &[u8]) -> Vec<u8> {
    element(BIT_STRING, &[&[0], bytes].concat())
}

fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    element(SEQUENCE, &parts.concat())
}

fn element(tag: u8, contents: &[u8]) -> Vec<u8> {
    let head: &[u8] = match contents.len().to_be_bytes() {
        [.., 0, 0, low @ ..0x80] => &[tag, low],
        [.., 0, 0, low] => &[tag, 0x81, low],
        [.., 0, high, low] => &[tag, 0x82, high, low],
        [.., top, high, low] => &[tag, 0x83, top, high, low],
    };
    [head, contents].concat()
}
