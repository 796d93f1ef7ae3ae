//! A client that passes on the server's questions, alike in each era and on each transport.

use serde_json::{Value, json};

use crate::harness::{
    Client, Config, HttpServer, LEGACY, Post, Response, Transport, modern, request,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pipe {
    Stdio,
    Http(Transport),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

pub const WAYS: [(Pipe, Era); 5] = [
    (Pipe::Stdio, Era::Legacy),
    (Pipe::Stdio, Era::Modern),
    (Pipe::Http(Transport::Http1), Era::Legacy),
    (Pipe::Http(Transport::Http2), Era::Legacy),
    (Pipe::Http(Transport::Http1), Era::Modern),
];

pub struct Asker {
    server: Server,
    era: Era,
    capabilities: Value,
    session: String,
    /// On HTTP, the response to the last request.
    response: Option<Response>,
}

enum Server {
    Stdio(Client),
    Http(HttpServer),
}

pub struct Question {
    pub params: Value,
    /// The call to repeat, with its `requestState`; or, in the legacy era, an empty response.
    blank: Value,
}

impl Question {
    /// The message that gives this answer.
    pub fn answered(&self, answer: Value) -> Value {
        let mut message = self.blank.clone();
        match message.get_mut("params") {
            Some(params) => params["inputResponses"] = json!({"approval": answer}),
            None => message["result"] = answer,
        }
        message
    }
}

impl Asker {
    pub fn new(config: &Config, (pipe, era): (Pipe, Era), can_ask: bool) -> Self {
        let server = match pipe {
            Pipe::Stdio => Server::Stdio(Client::spawn(&mut config.command(&["serve"]))),
            Pipe::Http(transport) => Server::Http(HttpServer::start(config, transport)),
        };
        let capabilities = if can_ask { json!({"elicitation": {}}) } else { json!({}) };
        let hello = json!({"protocolVersion": LEGACY, "capabilities": capabilities});
        let mut asker = Self { server, era, capabilities, session: String::new(), response: None };
        if era == Era::Modern {
            asker.send(request(0, "server/discover", json!({})));
        } else {
            asker.send(request(0, "initialize", hello));
            let session = asker.response.as_ref().and_then(|it| it.header("mcp-session-id"));
            asker.session = session.unwrap_or_default().into();
        }
        asker
    }

    /// Makes a call that must end in a question.
    #[track_caller]
    pub fn ask(&mut self, call: Value) -> Question {
        let mut blank = self.in_era(call);
        let response = self.send(blank.clone());
        let asked = if self.era == Era::Modern {
            assert_eq!(response["result"]["resultType"], "input_required", "{response}");
            blank["params"]["requestState"] = response["result"]["requestState"].clone();
            &response["result"]["inputRequests"]["approval"]
        } else {
            blank = json!({"jsonrpc": "2.0", "id": response["id"]});
            &response
        };
        assert_eq!(asked["method"], "elicitation/create", "{response}");
        Question { params: asked["params"].clone(), blank }
    }

    /// Returns the call's response.
    pub fn answer(&mut self, question: &Question, answer: Value) -> Value {
        self.send(question.answered(answer))
    }

    /// Sends a message, and returns the next message that comes.
    pub fn send(&mut self, message: Value) -> Value {
        let message = self.in_era(message);
        match &self.server {
            Server::Stdio(client) => {
                client.send(message.to_string());
                return client.receive();
            }
            Server::Http(server) if message.get("method").and(message.get("id")).is_none() => {
                assert_eq!(server.post(self.post(message)).status, 202);
            }
            Server::Http(server) => {
                self.response = Some(server.connect().send(self.post(message)).head());
            }
        }
        self.next_on_http().unwrap()
    }

    pub fn next_on_http(&mut self) -> Option<Value> {
        self.response.as_mut().unwrap().next_message()
    }

    pub fn next_event(&mut self) -> Option<String> {
        self.response.as_mut().unwrap().next_event()
    }

    pub fn status(&self) -> Option<u16> {
        self.response.as_ref().map(|response| response.status)
    }

    pub fn post(&self, message: Value) -> Post {
        Post::from(message).with("mcp-session-id", &self.session)
    }

    pub fn http(&self) -> &HttpServer {
        let Server::Http(server) = &self.server else { panic!("on stdio") };
        server
    }

    pub fn hang_up(&mut self) {
        self.response = None;
    }

    fn in_era(&self, mut message: Value) -> Value {
        if self.era == Era::Modern {
            message = modern(message);
            message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        message
    }
}
