//! The `mode` of server.yaml, on which the rules for several other keys depend.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModeName {
    Standalone,
    Straza,
}

pub const MODES: [(&str, ModeName); 2] =
    [("standalone", ModeName::Standalone), ("straza", ModeName::Straza)];
