//! The fields of an X.509 certificate of any version.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use rustls::pki_types::SignatureVerificationAlgorithm;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::der::{BIT_STRING, Element, INTEGER, OCTET_STRING, OID, Reader, SEQUENCE};

const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];

/// When a certificate in DER form stops being valid (its `notAfter`). `None` if it is malformed.
pub fn certificate_expiry(der: &[u8]) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(Certificate::parse(der)?.not_after))
}

pub(super) struct Certificate<'a> {
    pub(super) der: &'a [u8],
    /// The part that `signature` covers.
    pub(super) signed: &'a [u8],
    pub(super) signature_algorithm: &'a [u8],
    pub(super) signature: &'a [u8],
    pub(super) issuer: &'a [u8],
    pub(super) subject: &'a [u8],
    pub(super) not_before: u64,
    pub(super) not_after: u64,
    /// SubjectPublicKeyInfo.
    pub(super) key_info: Element<'a>,
    pub(super) extensions: Extensions<'a>,
}

#[derive(Default)]
pub(super) struct Extensions<'a> {
    pub(super) dns_names: Vec<&'a [u8]>,
    pub(super) addresses: Vec<IpAddr>,
    /// `None` without basic constraints.
    pub(super) is_ca: Option<bool>,
    pub(super) excludes_servers: bool,
    pub(super) has_unknown_critical: bool,
    max_intermediates: Option<u8>,
    excludes_signing: bool,
    constrains_names: bool,
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        let mut outer = Reader(der).enter(SEQUENCE)?;
        let signed = outer.element(SEQUENCE)?;
        let mut fields = Reader(signed.contents);
        // The version, which version 1 leaves out, and the serial number.
        fields.element(0xa0);
        fields.element(INTEGER)?;
        let signature_algorithm = fields.element(SEQUENCE)?.contents;
        let issuer = fields.element(SEQUENCE)?.contents;
        let mut validity = fields.enter(SEQUENCE)?;
        let subject = fields.element(SEQUENCE)?.contents;
        let key_info = fields.element(SEQUENCE)?;
        let mut extensions = Extensions::default();
        for list in fields.rest()?.iter().filter(|field| field.tag == 0xa3) {
            for extension in Reader(list.contents).enter(SEQUENCE)?.rest()? {
                extensions.add(Reader(extension.contents))?;
            }
        }
        outer.element(SEQUENCE).filter(|again| again.contents == signature_algorithm)?;
        Some(Self {
            der,
            signed: signed.whole,
            signature_algorithm,
            signature: outer.bytes()?,
            issuer,
            subject,
            not_before: validity.time()?,
            not_after: validity.time()?,
            key_info,
            extensions,
        })
    }

    /// The subject's first CN.
    pub(super) fn common_name(&self) -> Option<&'a [u8]> {
        let sets = Reader(self.subject).rest()?;
        sets.iter().filter_map(|set| Reader(set.contents).rest()).flatten().find_map(|attribute| {
            let mut attribute = Reader(attribute.contents);
            attribute.element(OID).filter(|kind| kind.contents == COMMON_NAME)?;
            Some(attribute.any()?.contents)
        })
    }

    /// `tls-server-end-point` (RFC 5929): the certificate under its own signature's hash function,
    /// with SHA-256 in place of MD5 and SHA-1.
    pub(super) fn binding_hash(&self) -> Option<Vec<u8>> {
        let mut algorithm = Reader(self.signature_algorithm);
        let mut oid = algorithm.element(OID)?.contents;
        // RSA-PSS names its hash function in a parameter, unless that is SHA-1.
        if let [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 10] = oid {
            let Some(mut hash) = algorithm.enter(SEQUENCE)?.enter(0xa0) else {
                return Some(Sha256::digest(self.der).to_vec());
            };
            oid = hash.enter(SEQUENCE)?.element(OID)?.contents;
        }
        // The last arcs under PKCS #1, under ECDSA's signatures and under NIST's hash functions.
        Some(match oid {
            [.., 0x0d, 1, 1, 4 | 5 | 11]
            | [.., 0x3d, 4, 1]
            | [.., 0x3d, 4, 3, 2]
            | [.., 0x65, 3, 4, 2, 1] => Sha256::digest(self.der).to_vec(),
            [.., 0x0d, 1, 1, 12] | [.., 0x3d, 4, 3, 3] | [.., 0x65, 3, 4, 2, 2] => {
                Sha384::digest(self.der).to_vec()
            }
            [.., 0x0d, 1, 1, 13] | [.., 0x3d, 4, 3, 4] | [.., 0x65, 3, 4, 2, 3] => {
                Sha512::digest(self.der).to_vec()
            }
            [.., 0x0d, 1, 1, 14] | [.., 0x3d, 4, 3, 1] | [.., 0x65, 3, 4, 2, 4] => {
                Sha224::digest(self.der).to_vec()
            }
            _ => return None,
        })
    }
}

impl<'a> Extensions<'a> {
    /// Whether this is a CA, free of name constraints, that may have `below` intermediates under it.
    pub(super) fn may_issue(&self, below: usize) -> bool {
        self.is_ca == Some(true)
            && !self.excludes_signing
            && !self.constrains_names
            && self.max_intermediates.is_none_or(|most| below <= most.into())
    }

    fn add(&mut self, mut extension: Reader<'a>) -> Option<()> {
        let oid = extension.element(OID)?.contents;
        let critical = extension.flag();
        let mut value = extension.enter(OCTET_STRING)?;
        match oid {
            // keyUsage, whose bit 5 is keyCertSign.
            [0x55, 29, 15] => {
                let bits = value.element(BIT_STRING)?.contents;
                self.excludes_signing |= bits.get(1).is_none_or(|bits| bits & 0x04 == 0);
            }
            // subjectAltName
            [0x55, 29, 17] => {
                for Element { tag, contents, .. } in value.enter(SEQUENCE)?.rest()? {
                    match tag {
                        0x82 => self.dns_names.push(contents),
                        0x87 => self.addresses.push(address(contents)?),
                        _ => {}
                    }
                }
            }
            // basicConstraints
            [0x55, 29, 19] => {
                let mut constraints = value.enter(SEQUENCE)?;
                self.is_ca = Some(constraints.flag());
                if let Some(Element { contents: &[most], .. }) = constraints.element(INTEGER) {
                    self.max_intermediates = Some(most);
                }
            }
            // nameConstraints
            [0x55, 29, 30] => self.constrains_names = true,
            // certificatePolicies, which libpq does not evaluate either.
            [0x55, 29, 32] => {}
            // extKeyUsage
            [0x55, 29, 37] => {
                let purposes = value.enter(SEQUENCE)?.rest()?;
                self.excludes_servers |= !purposes.iter().any(|it| it.contents == SERVER_AUTH);
            }
            _ => self.has_unknown_critical |= critical,
        }
        Some(())
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let short = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    short.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// Checks a signature. `key_info` is the contents of a SubjectPublicKeyInfo.
pub(super) fn is_signed_by(
    key_info: &[u8],
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let mut key_info = Reader(key_info);
    key_info.element(SEQUENCE).is_some_and(|kind| *kind.contents == *algorithm.public_key_alg_id())
        && (key_info.bytes())
            .is_some_and(|key| algorithm.verify_signature(key, message, signature).is_ok())
}
