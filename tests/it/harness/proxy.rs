//! A TCP proxy between two loopback ports that delays, counts, cuts and silences traffic.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::wait::wait_until;

/// What becomes of a connection when its client sends the bytes given to [`Proxy::on`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It is cut, and the server gets nothing of that write.
    CutBefore,
    /// It is cut in the middle of the bytes.
    CutInside,
    /// It is cut as soon as the server has the write.
    CutDuring,
    /// It is cut when the server answers, and the client gets nothing of the answer.
    CutAfter,
    /// It stays open but carries nothing more, starting with that write.
    SilenceBefore,
    /// It stays open but carries nothing more, starting with the answer.
    SilenceAfter,
    /// That write waits for [`Proxy::release`].
    Hold,
}

/// Closes its port and its connections on drop.
pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    links: Mutex<Vec<Arc<Link>>>,
    trap: Mutex<Option<(Vec<u8>, Fault)>>,
    delay: Mutex<Duration>,
    held: AtomicBool,
    /// New connections start silent.
    dead: AtomicBool,
    closed: AtomicBool,
}

impl Proxy {
    pub fn new(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst))
            {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    Link::open(client, server, &shared);
                }
            }
        });
        proxy
    }

    /// Applies the fault once, to the next connection that sends these bytes in one write.
    pub fn on(&self, bytes: &[u8], fault: Fault) {
        self.shared.held.store(fault == Fault::Hold, SeqCst);
        *self.shared.trap.lock().unwrap() = Some((bytes.to_vec(), fault));
    }

    /// Whether the fault given to [`Proxy::on`] has happened.
    pub fn sprung(&self) -> bool {
        self.shared.trap.lock().unwrap().is_none()
    }

    pub fn release(&self) {
        self.shared.held.store(false, SeqCst);
    }

    /// Adds this much to every round trip, half in each direction.
    pub fn delay(&self, round_trip: Duration) {
        *self.shared.delay.lock().unwrap() = round_trip / 2;
    }

    /// Cuts the connections that are open now.
    pub fn cut(&self) {
        self.links().iter().for_each(|link| link.cut());
    }

    /// Makes the connections that are open now carry nothing more.
    pub fn silence(&self) {
        self.links().iter().for_each(|link| link.state.lock().unwrap().silent = true);
    }

    /// Makes all connections carry nothing, later ones too, as a host that has lost power.
    pub fn silence_for_good(&self) {
        self.shared.dead.store(true, SeqCst);
        self.silence();
    }

    /// How many connections there have been.
    pub fn connections(&self) -> usize {
        self.links().len()
    }

    /// What the client sent on each connection, split wherever an answer reached it in between.
    /// So each part opens one round trip. A [`Proxy::delay`] keeps a fast answer from splitting
    /// writes that did not wait for it.
    pub fn turns(&self) -> Vec<Vec<Vec<u8>>> {
        self.links().iter().map(|link| link.state.lock().unwrap().turns.clone()).collect()
    }

    /// Counts the round trips of the connection that sent `marker`, from that write on.
    /// Saying goodbye to Postgres is not one, and neither is a cleanup that travels alone.
    pub fn round_trips_from(&self, marker: &[u8]) -> usize {
        const TERMINATE: &[u8] = b"X\0\0\0\x04";
        let is_cleanup =
            |turn: &[u8]| find(turn, b"DISCARD").is_some() && find(turn, b"D\0\0\0\x06").is_none();
        let count = |turns: &Vec<Vec<u8>>| {
            let turns = turns.iter().skip_while(|turn| find(turn, marker).is_none());
            turns.filter(|turn| *turn != TERMINATE && !is_cleanup(turn)).count()
        };
        self.turns().iter().map(count).sum()
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.shared.links.lock().unwrap().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        self.cut();
    }
}

/// One proxied connection.
struct Link {
    state: Mutex<LinkState>,
}

#[derive(Default)]
struct LinkState {
    /// Emptied when both directions have ended, which frees the descriptors.
    sockets: Vec<Arc<TcpStream>>,
    turns: Vec<Vec<u8>>,
    in_turn: bool,
    silent: bool,
    cut_on_answer: bool,
    half_closed: bool,
}

impl Link {
    fn open(client: TcpStream, server: TcpStream, shared: &Arc<Shared>) {
        let (client, server) = (Arc::new(client), Arc::new(server));
        let sockets = vec![Arc::clone(&client), Arc::clone(&server)];
        let state = LinkState { sockets, silent: shared.dead.load(SeqCst), ..Default::default() };
        let link = Arc::new(Self { state: Mutex::new(state) });
        shared.links.lock().unwrap().push(Arc::clone(&link));
        for (from, to, upstream) in [(&client, &server, true), (&server, &client, false)] {
            let _ = to.set_nodelay(true);
            let writes = read_ahead(Arc::clone(from));
            let (link, to, shared) = (Arc::clone(&link), Arc::clone(to), Arc::clone(shared));
            thread::spawn(move || {
                for (sent, bytes) in writes {
                    let delay = *shared.delay.lock().unwrap();
                    thread::sleep(delay.saturating_sub(sent.elapsed()));
                    match upstream {
                        true => link.pass_request(&bytes, &to, &shared),
                        false => link.pass_answer(&bytes, &to),
                    }
                }
                link.end(&to);
            });
        }
    }

    fn pass_request(&self, bytes: &[u8], mut server: &TcpStream, shared: &Shared) {
        let mut state = self.state.lock().unwrap();
        if !std::mem::replace(&mut state.in_turn, true) {
            state.turns.push(Vec::new());
        }
        state.turns.last_mut().unwrap().extend(bytes);
        if state.silent {
            return;
        }
        let trap = shared.trap.lock().unwrap().take_if(|(mark, _)| find(bytes, mark).is_some());
        let fault = trap.as_ref().map(|(_, fault)| *fault);
        let passed = match &trap {
            Some((_, Fault::CutBefore | Fault::SilenceBefore)) => 0,
            Some((mark, Fault::CutInside)) => find(bytes, mark).unwrap() + mark.len() / 2,
            _ => bytes.len(),
        };
        let cut = matches!(fault, Some(Fault::CutBefore | Fault::CutInside | Fault::CutDuring));
        state.silent = cut || matches!(fault, Some(Fault::SilenceBefore | Fault::SilenceAfter));
        state.cut_on_answer |= fault == Some(Fault::CutAfter);
        drop(state);
        wait_until("the write is released", || fault.is_none() || !shared.held.load(SeqCst));
        let _ = server.write_all(&bytes[..passed]);
        if cut {
            self.cut();
        }
    }

    fn pass_answer(&self, bytes: &[u8], mut client: &TcpStream) {
        let mut state = self.state.lock().unwrap();
        state.in_turn = false;
        let (silent, cut) = (state.silent, state.cut_on_answer);
        drop(state);
        if cut || (!silent && client.write_all(bytes).is_err()) {
            self.cut();
        }
    }

    /// Passes on the end of one direction, which a silent link hides too.
    fn end(&self, to: &TcpStream) {
        let mut state = self.state.lock().unwrap();
        if !state.silent {
            let _ = to.shutdown(Shutdown::Write);
        }
        if std::mem::replace(&mut state.half_closed, true) {
            state.sockets.clear();
        }
    }

    fn cut(&self) {
        for socket in self.state.lock().unwrap().sockets.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

/// Reads in a thread of its own, so that a delay holds up each write once, not all that follow.
fn read_ahead(socket: Arc<TcpStream>) -> mpsc::Receiver<(Instant, Vec<u8>)> {
    let (sender, receiver) = mpsc::sync_channel(256);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&*socket).read(&mut buffer) {
            let _ = sender.send((Instant::now(), buffer[..length].to_vec()));
        }
    });
    receiver
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
