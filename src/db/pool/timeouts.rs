//! How long the pool waits for one backend.

use std::time::Duration;

/// How long a backend that no call waits for gets to start, or an idle one to exit.
pub const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that one host, idle connection or spare may take while there is another to try.
pub const TRY_NEXT_AFTER: Duration = Duration::from_secs(2);
