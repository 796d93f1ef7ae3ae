# An SPDX 2.3 document for one binary. The input is its crates, as `cargo metadata` describes them.

def id: "SPDXRef-" + ("\(.name)-\(.versionInfo)" | gsub("[^A-Za-z0-9.]"; "-"));

def crate: {
    name,
    versionInfo: .version,
    # Older crates write OR as a slash.
    licenseDeclared: (.license // "NOASSERTION" | gsub(" ?/ ?"; " OR ")),
    externalRefs: [{
        referenceCategory: "PACKAGE-MANAGER",
        referenceType: "purl",
        referenceLocator: "pkg:cargo/\(.name)@\(.version | @uri)"
    }]
};

def runtimes:
    {name: "rust-std", versionInfo: $rust, licenseDeclared: "MIT OR Apache-2.0"},
    {name: "glibc", versionInfo: $glibc, licenseDeclared: "LGPL-2.1-or-later"}
    | select(.versionInfo != "");

[(.[] | crate), runtimes | . + {SPDXID: id, downloadLocation: "NOASSERTION", filesAnalyzed: false}]
| (.[] | select(.name == $program).SPDXID) as $root
| {
    spdxVersion: "SPDX-2.3",
    dataLicense: "CC0-1.0",
    SPDXID: "SPDXRef-DOCUMENT",
    name: $name,
    documentNamespace: "urn:\($program):\($name):\($sha256)",
    creationInfo: {created: (now | todate), creators: ["Tool: \($program)-dist"]},
    packages: map(select(.SPDXID == $root).checksums = [{algorithm: "SHA256", checksumValue: $sha256}]),
    relationships: map(
        if .SPDXID == $root
        then {spdxElementId: "SPDXRef-DOCUMENT", relationshipType: "DESCRIBES"}
        else {spdxElementId: $root, relationshipType: "DEPENDS_ON"}
        end + {relatedSpdxElement: .SPDXID}
    )
}
