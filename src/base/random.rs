//! Unguessable tokens, ids and keys.

pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::getrandom(&mut bytes).expect("the operating system provides random numbers");
    bytes
}

/// `N` random bytes in lowercase hex.
pub fn id<const N: usize>() -> String {
    hex(&bytes::<N>())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
