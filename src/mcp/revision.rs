//! The revisions of the protocol. One process may see all of them.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    November2024,
    /// Brought annotations, and alone has batches. Assumed when there is nothing to go on.
    #[default]
    March2025,
    /// Brought structured results and elicitation.
    June2025,
    November2025,
    /// Has no handshake and no session, and the server sends no request.
    Modern,
}

impl Revision {
    const LEGACY: [Self; 4] =
        [Self::November2024, Self::March2025, Self::June2025, Self::November2025];

    pub fn name(self) -> &'static str {
        match self {
            Self::November2024 => "2024-11-05",
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }

    pub fn legacy(name: &str) -> Option<Self> {
        Self::LEGACY.into_iter().find(|revision| revision.name() == name)
    }
}
