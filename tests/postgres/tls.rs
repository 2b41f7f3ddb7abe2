//! Tests TLS and the `PG*` variables, against servers with several kinds of certificate and rules of access.

use std::time::Duration;

use super::own_server::OwnServer;
use crate::server::served::until_true;
use crate::support::postgres::sql;
use crate::support::{Ran, World, assert_has};

const PASSWORD: &str = "made-up-7";
const TLS: Result<&str, &str> = Ok("t");
const PLAIN: Result<&str, &str> = Ok("f");

/// `certify NAME COMMON_NAME OPTIONS…` makes a self-signed certificate, and `issue` makes one that `root.crt` signs.
/// `version_1 NAME COMMON_NAME ISSUER` makes one without extensions, in the way that this OpenSSL allows.
const FUNCTIONS: &str = r#"
    new="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    certify() { name=$1 common=$2; shift 2; openssl req -x509 $new -days 2 -subj "/CN=$common" -keyout $name.key -out $name.crt "$@"; }
    issue() { certify "$@" -CA ../root.crt -CAkey ../root.key -addext basicConstraints=CA:FALSE; }
    version_1() {
        openssl req -x509v1 $new -subj "/CN=$2" -keyout $1.key -out $1.crt -CA $3.crt -CAkey $3.key ||
            openssl req $new -subj "/CN=$2" -keyout $1.key | openssl x509 -req -CA $3.crt -CAkey $3.key -out $1.crt
    }
    cp ../root.crt ../other.crt .
"#;

/// A server with the user `app`, and a world from which to connect to it.
struct Setup {
    server: OwnServer,
    world: World,
}

impl Setup {
    /// Runs a script that makes certificates, and admits `app` by these lines of `pg_hba.conf`.
    async fn new(certificates: &str, access: &str) -> Self {
        let server = OwnServer::new();
        server.shell(&format!("{FUNCTIONS}{certificates}"));
        server.configure(&format!(
            "ssl_ca_file = '../root.crt'\nunix_socket_directories = '{}'",
            server.folder().display()
        ));
        let setup = Self { server, world: World::on(None).await };
        setup.admit(access);
        setup.server.control("start").await;
        sql(&setup.server.url(), &format!("CREATE ROLE app SUPERUSER LOGIN PASSWORD '{PASSWORD}'"));
        setup
    }

    fn admit(&self, access: &str) {
        let rules = format!("host all sedulo all trust\n{access}\n");
        std::fs::write(self.server.folder().join("data/pg_hba.conf"), rules).unwrap();
    }

    async fn restart_with(&self, settings: &str) {
        self.server.configure(settings);
        self.server.control("restart -m fast").await;
    }

    async fn present(&self, name: &str) {
        self.restart_with(&format!("ssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'")).await;
    }

    /// Copies one of the server's files into `~/.postgresql`.
    fn put_default(&self, name: &str, from: &str) {
        let path = self.world.root.join(".postgresql").join(name);
        self.world.write(path.to_str().unwrap(), std::fs::read(self.server.folder().join(from)).unwrap());
    }

    /// Connects to each host with each query.
    async fn check(&self, cases: &[(&str, &str, Result<&str, &str>)]) {
        for (host, query, outcome) in cases {
            self.check_url(&format!("postgres://app:{PASSWORD}@{host}:PORT/postgres?{query}"), &[], *outcome)
                .await;
        }
    }

    /// Connects, and checks either whether the server sees TLS or what the error says. In the URL and the variables,
    /// `PORT` and `DIR` stand for the server's port and folder.
    async fn check_url(&self, url: &str, variables: &[(&str, &str)], outcome: Result<&str, &str>) {
        let (port, folder) = (self.server.port.to_string(), self.server.folder().to_str().unwrap());
        let fill = |text: &str| text.replace("PORT", &port).replace("DIR", folder);
        let home = [("HOME", self.world.root.to_str().unwrap())];
        let environment = home.iter().chain(variables).map(|(name, value)| (*name, fill(value)));
        let built = self.world.bare().environment(environment).set("storage.url", fill(url)).build().await;
        match (built, outcome) {
            (Ok(runtime), Ok(expected)) => {
                let seen = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'app'";
                until_true(async || sql(&self.server.url(), seen) == expected).await;
                runtime.shutdown(Duration::from_secs(10)).await.unwrap();
            }
            (Err(error), Err(cause)) => {
                let error = error.to_string();
                assert!(error.contains(cause) && !error.contains(PASSWORD), "{url} {variables:?}: {error}");
            }
            (found, _) => panic!("{url} {variables:?}: {found:?}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_mode_checks_what_it_promises() {
    let setup =
        Setup::new("mkfifo pipe; truncate -s 1G huge", "host all app all password\nlocal all app trust")
            .await;
    let cases = [
        ("127.0.0.1", "sslmode=disable", PLAIN),
        ("127.0.0.1", "sslmode=allow", PLAIN),
        ("127.0.0.1", "", TLS),
        ("127.0.0.1", "sslmode=require", TLS),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/root.crt", TLS),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/root.crt", TLS),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=DIR/root.crt", Err("not valid for name")),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/other.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=require&sslrootcert=DIR/other.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=prefer&sslrootcert=DIR/other.crt", Err("UnknownIssuer")),
        ("localhost", "sslrootcert=DIR/other.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=verify-full", Err("UnknownIssuer")),
        ("localhost", "sslmode=require&sslrootcert=DIR/none.crt", Err("sslrootcert")),
        ("localhost", "sslrootcert=DIR/pipe", Err("not an ordinary file")),
        ("localhost", "sslrootcert=/dev/zero", Err("not an ordinary file")),
        ("localhost", "sslrootcert=DIR/huge", Err("over the limit")),
        ("localhost", "sslrootcert=DIR/log", Err("holds no certificate")),
        ("localhost", "sslmode=strict", Err("verify-full")),
        ("localhost", "sslmode=", Err("verify-full")),
        ("localhost", "sslmode", Err("name=value")),
        ("localhost", "colour=blue", Err("colour")),
        ("", "host=DIR&sslmode=require", PLAIN),
    ];
    setup.check(&cases).await;

    setup.put_default("root.crt", "other.crt");
    setup.check(&[("localhost", "sslmode=require", Err("UnknownIssuer")), ("localhost", "", TLS)]).await;
    setup.put_default("root.crt", "root.crt");
    setup.check(&[("localhost", "sslmode=verify-full", TLS), ("127.0.0.1", "sslmode=verify-ca", TLS)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_systems_roots_always_mean_verify_full() {
    let setup = Setup::new("", "host all app all password").await;
    setup.check(&[("localhost", "sslrootcert=system", Err("UnknownIssuer"))]).await;
    for mode in ["disable", "allow", "prefer", "require", "verify-ca"] {
        let query = format!("sslrootcert=system&sslmode={mode}");
        setup.check(&[("localhost", &query, Err("needs `sslmode=verify-full`"))]).await;
    }
    let url = |host| format!("postgres://app:{PASSWORD}@{host}:PORT/postgres");
    let trusted = [("PGSSLROOTCERT", "system"), ("SSL_CERT_FILE", "DIR/root.crt")];
    setup.check_url(&url("localhost"), &trusted, TLS).await;
    setup.check_url(&url("127.0.0.1"), &trusted, Err("not valid for name")).await;
    setup.restart_with("ssl = off").await;
    setup.check_url(&url("localhost"), &trusted, Err("does not support TLS")).await;
    setup
        .check(&[
            ("localhost", "sslrootcert=DIR/root.crt", Err("does not support TLS")),
            ("localhost", "", PLAIN),
        ])
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn allow_and_prefer_try_the_other_way() {
    let setup = Setup::new("", "hostssl all app all password").await;
    setup
        .check(&[("localhost", "sslmode=allow", TLS), ("localhost", "sslmode=disable", Err("no encryption"))])
        .await;

    setup.admit("hostnossl all app all password");
    setup.restart_with("").await;
    let cases = [
        ("localhost", "", PLAIN),
        ("localhost", "password=wrong", Err("password authentication failed")),
        ("localhost", "sslmode=require", Err("no pg_hba.conf entry")),
    ];
    setup.check(&cases).await;

    // The server now offers only a cipher that the client does not have.
    setup.admit("host all app all password");
    setup.restart_with("ssl_max_protocol_version = 'TLSv1.2'\nssl_ciphers = 'ECDHE-ECDSA-AES128-SHA'").await;
    setup.check(&[("localhost", "", PLAIN), ("localhost", "sslmode=require", Err("handshake"))]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_self_signed_certificate_is_trusted_if_it_is_in_the_file_and_in_date() {
    let certificates = "certify own localhost; certify twin localhost; cat other.crt own.crt >both.crt; cp own.key old.key
        openssl x509 -in own.crt -key own.key -out old.crt -days -1 ||
            openssl x509 -in own.crt -key own.key -out old.crt -not_before 200101000000Z -not_after 200102000000Z";
    let setup = Setup::new(certificates, "host all app all password").await;
    setup.present("own").await;
    let cases = [
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/both.crt", TLS),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/own.crt", TLS),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=DIR/own.crt", Err("not valid for name")),
        ("localhost", "sslmode=verify-ca&sslrootcert=DIR/twin.crt", Err("invalid peer certificate")),
    ];
    setup.check(&cases).await;
    setup.present("old").await;
    setup.check(&[("localhost", "sslmode=verify-ca&sslrootcert=DIR/old.crt", Err("Expired"))]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_common_name_counts_only_if_there_is_no_alternative_name() {
    let certificates = "issue address 127.0.0.1; issue wild '*.db.test'; issue both localhost -addext subjectAltName=DNS:db.test
        certify limited limited -CA ../root.crt -CAkey ../root.key -addext 'nameConstraints=permitted;DNS:db.test'
        certify beyond localhost -CA limited.crt -CAkey limited.key -addext basicConstraints=CA:FALSE
        cat limited.crt >>beyond.crt";
    let setup = Setup::new(certificates, "host all app all password").await;
    let (query, wrong) =
        ("sslmode=verify-full&sslrootcert=DIR/root.crt&hostaddr=127.0.0.1", Err("not valid for name"));
    setup.present("address").await;
    setup.check(&[("127.0.0.1", query, TLS), ("localhost", query, wrong)]).await;
    setup.present("wild").await;
    setup
        .check(&[("One.DB.test", query, TLS), ("a.one.db.test", query, wrong), ("db.test", query, wrong)])
        .await;
    setup.present("both").await;
    setup.check(&[("db.test", query, TLS), ("localhost", query, wrong)]).await;
    setup.present("beyond").await;
    setup.check(&[("localhost", query, wrong)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_certificate_of_version_1_is_named_as_the_cause() {
    let setup = Setup::new("version_1 plain localhost ../root", "host all app all password").await;
    setup.present("plain").await;
    for query in ["", "sslmode=require", "sslmode=verify-full&sslrootcert=DIR/root.crt"] {
        setup.check(&[("localhost", query, Err("X.509 version 1"))]).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_certificate_is_taken_from_the_url_the_variables_or_the_home() {
    let certificates = "issue app app; issue stranger stranger; version_1 plain app ../root
        openssl pkey -in app.key -aes128 -passout pass:made-up -out locked.key";
    let setup = Setup::new(certificates, "hostssl all app all cert").await;
    let cases = [
        ("localhost", "sslcert=DIR/app.crt&sslkey=DIR/app.key", TLS),
        ("localhost", "sslcert=DIR/plain.crt&sslkey=DIR/plain.key", TLS),
        ("localhost", "", Err("requires a valid client certificate")),
        ("localhost", "sslcert=DIR/stranger.crt&sslkey=DIR/stranger.key", Err("authentication failed")),
        ("localhost", "sslcert=DIR/app.crt&sslkey=DIR/stranger.key", Err("is not the key of")),
        ("localhost", "sslcert=DIR/app.crt&sslkey=DIR/locked.key", Err("passphrase")),
        ("localhost", "sslcert=DIR/app.crt", Err("name that in `sslkey`")),
        ("localhost", "sslkey=DIR/app.key", Err("name that in `sslcert`")),
    ];
    setup.check(&cases).await;
    let variables = [("PGSSLCERT", "DIR/app.crt"), ("PGSSLKEY", "DIR/app.key")];
    setup.check_url("postgres://app@localhost:PORT/postgres", &variables, TLS).await;
    setup.put_default("postgresql.crt", "app.crt");
    setup.put_default("postgresql.key", "app.key");
    setup.check(&[("localhost", "", TLS)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn variables_fill_in_what_the_url_leaves_out() {
    let setup = Setup::new("", "host all app all password").await;
    let right = [
        ("PGHOST", "localhost"),
        ("PGPORT", "PORT"),
        ("PGUSER", "app"),
        ("PGPASSWORD", PASSWORD),
        ("PGDATABASE", "postgres"),
        ("PGSSLMODE", "disable"),
    ];
    setup.check_url("postgres://", &right, PLAIN).await;
    setup.check_url("postgresql://127.0.0.1?sslmode=require", &right, TLS).await;
    setup.check_url("postgres:///missing", &right, Err("\"missing\" does not exist")).await;
    setup.check_url("postgres://app:wrong@", &right, Err("password authentication failed")).await;
    setup.check_url("postgres://", &[], Err("PGHOST")).await;

    let whole = format!("postgres://app:{PASSWORD}@localhost:PORT/postgres");
    let wrong = right.map(|(name, _)| (name, "wrong"));
    setup.check_url(&format!("{whole}?sslmode=require"), &wrong, TLS).await;
    setup.check_url(&whole, &[("PGSSLROOTCERT", "DIR/other.crt")], Err("UnknownIssuer")).await;
    setup.check_url(&whole, &[("PGSSLCRL", "DIR/root.crl")], Err("PGSSLCRL")).await;

    // The binary reads the process's variables, also for the destination of a copy.
    sql(&setup.server.url(), "CREATE DATABASE copied");
    let to = format!("postgres://app@localhost:{}/copied", setup.server.port);
    let mut copy = setup.world.command(&["storage", "copy", "--to", &to]);
    assert_has!(
        Ran::of(copy.env("PGPASSWORD", "wrong")).await.exited(1).err,
        "password authentication failed"
    );
    Ran::of(copy.env("PGPASSWORD", PASSWORD)).await.exited(0);

    sql(&setup.server.url(), r"ALTER ROLE app PASSWORD 'a/b?c@d''e\f g'");
    for password in [r"a/b?c@d'e\f g", "a%2Fb%3Fc%40d%27e%5Cf%20g"] {
        setup.check_url(&format!("postgres://app:{password}@localhost:PORT/postgres"), &[], TLS).await;
    }
}
