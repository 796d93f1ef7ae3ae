//! Cancels a running statement from outside its connection.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::failure::Failure;
use crate::route::Stream;
use crate::tls::{self, Tls};
use crate::{ConnectError, Error, Outbox, Route};

/// Cancels whatever one session is running, from any task.
#[derive(Clone)]
pub struct Canceller {
    pub(crate) route: Route,
    /// Present if the session is encrypted.
    pub(crate) tls: Option<Tls>,
    pub(crate) pid: i32,
    /// Empty if the server gave none.
    pub(crate) key: Vec<u8>,
}

impl Canceller {
    /// Sends CancelRequest on a new connection, over TLS if the session uses it, and waits until
    /// the server has taken it. That says nothing of its effect. The caller bounds the time.
    pub async fn cancel(&self) -> Result<(), Error> {
        if self.key.is_empty() {
            return Err(Error::Unsendable("the server gave this session no key to cancel with"));
        }
        let opened = self.open().await;
        let mut stream = opened.map_err(|failure| ConnectError::single(&self.route, failure))?;
        let mut request = Outbox::default();
        request.cancel_request(self.pid, &self.key);
        stream.write_all(&request.bytes).await?;
        stream.flush().await?;
        // PgBouncer drops the request of a client that has left, so this waits until the peer
        // hangs up. It does not matter whether the read then ends in an error.
        _ = stream.read_u8().await;
        Ok(())
    }

    async fn open(&self) -> Result<Box<dyn Stream>, Failure> {
        let mut stream = self.route.dial(false).await?;
        let Some(tls) = &self.tls else { return Ok(stream) };
        if !tls.direct && !tls::request(&mut stream).await? {
            return Err(tls::not_offered());
        }
        Ok(tls.handshake(stream, &self.route).await?.0)
    }
}
