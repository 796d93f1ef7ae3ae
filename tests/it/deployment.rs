//! The Compose and Kubernetes examples, rendered by their own tools and laid out as the container
//! would see them. `make test-deployment` installs those tools and runs these tests.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{Cert, Certs, Cluster, ClusterOptions, Finished, Folder, binary, run};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
#[ignore = "run by make test-deployment"]
fn the_compose_example_passes_its_checks() {
    let rendered = render("DOCKER_COMPOSE", "-f examples/compose/compose.yaml config");
    let Value::Object(services) = &rendered[0]["services"] else { panic!("{rendered:?}") };
    let (postgres, server) = (&services["postgres"], &services["server"]);
    assert_eq!(text(&server["build"]["context"]), PROJECT);
    assert!(postgres["ports"].is_null());
    let [port] = list(&server["ports"]) else { panic!("{server}") };
    assert_eq!((text(&port["host_ip"]), text(&port["published"])), ("127.0.0.1", "8080"));

    let script = text(&postgres["volumes"][0]["source"]);
    let cluster = cluster_with(text(&postgres["environment"]["POSTGRES_DB"]), script);
    let mut container = Container::new();
    for volume in list(&server["volumes"]) {
        let target = container.path(text(&volume["target"]));
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        let copied = run(Command::new("cp").args(["-R", text(&volume["source"])]).arg(target));
        assert_eq!(copied.code, Some(0), "{copied}");
    }
    for (name, dsn) in server["environment"].as_object().unwrap() {
        let (login, database) = text(dsn).split_once("@postgres/").expect("the service's name");
        let dsn = format!("{login}@127.0.0.1:{}/{database}", cluster.port);
        container.variables.push((name.clone(), dsn));
    }

    container.check(&port["target"]);
    container.variables.push(("ADAPTIVE_PG_MCP_TOKEN".into(), "demo-token".into()));
    container.run(&["call", "execute_ddl", r#"{"sql": "CREATE TABLE notes ()"}"#]);
}

#[test]
#[ignore = "run by make test-deployment"]
fn the_kubernetes_example_passes_its_checks() {
    let objects = render("KUBECTL", "kustomize examples/kubernetes");
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let spec = |kind| &of_kind(kind).next().unwrap()["spec"];
    let pod = &spec("Deployment")["template"];
    let (server, volume) = (&pod["spec"]["containers"][0], &pod["spec"]["volumes"][0]);
    assert_eq!(spec("Service")["selector"], pod["metadata"]["labels"]);
    assert_eq!(spec("Service")["ports"][0]["targetPort"], server["ports"][0]["name"]);

    let certs = Certs::new();
    certs.issue("tls", Cert::SERVER);
    let secret = json!({"tls.crt": certs.0.read("tls.crt"), "tls.key": certs.0.read("tls.key")});
    let mut files = Vec::new();
    for source in list(&volume["projected"]["sources"]) {
        if let Some(source) = source.get("configMap") {
            let map = of_kind("ConfigMap").find(|map| map["metadata"]["name"] == source["name"]);
            files.extend(selected(source, &map.unwrap()["data"]));
        } else {
            assert_eq!(source["secret"]["name"], spec("Certificate")["secretName"]);
            files.extend(selected(&source["secret"], &secret));
        }
    }
    let mut container = Container::new();
    project(&container.path(text(&server["volumeMounts"][0]["mountPath"])), &files);

    let cluster = cluster_with("library", &format!("{PROJECT}/examples/library.sql"));
    for role in ["read", "write"] {
        let dsn =
            format!("postgres://library_{role}:demo-{role}@127.0.0.1:{}/library", cluster.port);
        container.variables.push((format!("LIBRARY_{}_DSN", role.to_uppercase()), dsn));
    }
    let checked = container.check(&server["ports"][0]["containerPort"]);
    assert!(!checked.found("report", &["cleartext"]), "{checked}");
    let admin = format!("admin_listen: 0.0.0.0:{}\n", server["ports"][1]["containerPort"]);
    assert!(fs::read_to_string(container.config()).unwrap().contains(&admin));
    assert_eq!(
        server["readinessProbe"]["httpGet"],
        json!({"path": "/readyz", "port": server["ports"][1]["name"]})
    );
}

/// The YAML documents that the program in `variable` prints.
fn render(variable: &str, arguments: &str) -> Vec<Value> {
    let program = env::var_os(variable).expect("make test-deployment names the program");
    let finished = run(Command::new(program).args(arguments.split(' ')).current_dir(PROJECT));
    assert_eq!((finished.code, &*finished.stderr), (Some(0), ""), "{finished}");
    let documents = serde_norway::Deserializer::from_str(&finished.stdout);
    documents.map(|document| Value::deserialize(document).unwrap()).collect()
}

/// The library's logins have fixed names, so it gets a cluster of its own.
fn cluster_with(database: &str, script: &str) -> Cluster {
    let cluster = Cluster::new(ClusterOptions::default());
    cluster.sql(&format!("CREATE DATABASE {database}"));
    cluster.psql(database).run(&fs::read_to_string(script).unwrap());
    cluster
}

/// The path and content of each file that a volume's source takes from `data`.
fn selected<'a>(source: &'a Value, data: &'a Value) -> Vec<(&'a str, &'a str)> {
    let Some(items) = source.get("items") else {
        return data.as_object().unwrap().iter().map(|(key, file)| (&**key, text(file))).collect();
    };
    list(items).iter().map(|item| (text(&item["path"]), text(&data[text(&item["key"])]))).collect()
}

/// Writes files as the kubelet does: into a dated folder, which links lead to through `..data`.
fn project(mount: &Path, files: &[(&str, &str)]) {
    const DATED: &str = "..2024_02_29_13_45_00.1";
    for (path, content) in files {
        let file = mount.join(DATED).join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }
    symlink(DATED, mount.join("..data")).unwrap();
    for entry in fs::read_dir(mount.join(DATED)).unwrap() {
        let name = entry.unwrap().file_name();
        symlink(Path::new("..data").join(&name), mount.join(name)).unwrap();
    }
}

/// A folder that stands for the root of the image.
struct Container {
    root: Folder,
    variables: Vec<(String, String)>,
}

impl Container {
    fn new() -> Self {
        Self { root: Folder::new(), variables: Vec::new() }
    }

    /// Asserts that the server would start on `port`, with every tool that a caller has.
    fn check(&self, port: &Value) -> Finished {
        let config: Value =
            serde_norway::from_str(&fs::read_to_string(self.config()).unwrap()).unwrap();
        assert_eq!(config["listen"], format!("0.0.0.0:{port}"));
        let checked = self.run(&["check"]);
        assert!(!checked.found("report", &["not served"]), "{checked}");
        checked
    }

    fn run(&self, arguments: &[&str]) -> Finished {
        let mut server = binary();
        server.args(arguments).arg("-config").arg(self.config()).envs(self.variables.clone());
        let finished = run(&mut server);
        assert_eq!(finished.code, Some(0), "{finished}");
        finished
    }

    /// The file that the image's default command reads.
    fn config(&self) -> PathBuf {
        let dockerfile = fs::read_to_string(format!("{PROJECT}/Dockerfile")).unwrap();
        let command = dockerfile.lines().find_map(|line| line.strip_prefix("CMD ")).unwrap();
        let ["serve", "-config", path] = serde_json::from_str::<[&str; 3]>(command).unwrap() else {
            panic!("{command}")
        };
        self.path(path)
    }

    fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}
