//! Tells which columns and which texts look like secrets. `setup` hides such columns, and discovery
//! shows neither their values nor such texts.
//!
//! A name is read as English reads a compound: its last word says what the thing is. So `reset_token` is
//! a token, and `token_type` is a type.

use super::words::split;

/// A name that has one of these anywhere, even inside a word, names a secret.
const SECRET_PARTS: &str = "password passwd passwort passphrase passcode contrasena motdepasse secret \
    token credential privkey keypair ciphertext crypted seedphrase recoveryphrase connectionstring \
    connstr conninfo creditcard socialsecurity securityanswer securitystamp serviceaccountjson";
/// These hold one of [`SECRET_PARTS`] by chance.
const LOOKALIKES: &str = "secretar secretion tokeniz tokenis passwordless credentialing";
/// These name a secret only as whole words.
const SECRET_WORDS: &str = "pwd pw psk salt otp totp hotp jwt bearer hmac nonce verifier cookie \
    mnemonic dsn cred cvv cvc ssn iban";
/// The only secrets that are stored as numbers, as the last word of a name.
const SECRET_NUMBERS: &str = "pin passcode password otp cvv cvc ssn";
/// As a last word, each says something about a secret and is not the secret.
const DESCRIPTIONS: &str = "at on in by date time timestamp count type kind id uuid name label title \
    description length size expiry expire expiration ttl lifetime algorithm alg method statu state \
    version enabled required changed attempt prefix suffix last four scope policy provider issuer url \
    uri endpoint usage limit used symbol address format ref arn path strength consent preference \
    setting email amount balance price brand month year";
/// Words such as `key` and `code`, which name a secret only beside one of [`PURPOSES`].
const CARRIERS: &str = "key code hash digest seed challenge link";
const PURPOSES: &str = "api access private priv session signing sign encryption decryption crypto cipher \
    aes rsa ssh gpg pgp tls ssl auth authentication authorization oauth license licence master shared \
    activation reset confirmation confirm verification verify recovery backup scratch remember unlock \
    invite invitation login magic security mfa 2fa tfa factor onetime webhook consumer deploy stream \
    pass pin";
/// Beside `key` alone: a `client_key` opens something, and a `client_code` only names a client.
const KEY_OWNERS: &str = "app application client server service admin write hashed live stripe aws \
    openai anthropic sendgrid mailgun twilio google";
/// Keys that only find something.
const LOOKUP_KEYS: &str = "idempotency cache sort partition foreign primary object lookup routing";
/// A table with one of these in its name holds secrets, under names such as [`CONTENTS`].
const SECRET_TABLES: &str = "session vault keyring keystore keychain jwk jwks mfa 2fa twofactor \
    authenticator oauth oauth2 verification confirmation invitation invite reset recovery";
const CONTENTS: &str = "key value code hash digest seed hashed raw plain plaintext sid sess";
/// What a session or a credential keeps in bulk.
const PAYLOADS: &str = "data payload blob content";
/// A URL of one of these has a password in it. As in a [`Name`], `redis` and others lack their `s`.
const SERVERS: &str = "database db datasource connection conn jdbc odbc sql postgre postgresql pg mysql \
    mariadb mssql sqlserver oracle mongo mongodb redi valkey memcached cassandra couchdb clickhouse \
    snowflake elasticsearch opensearch influxdb broker amqp rabbit rabbitmq kafka nat mqtt celery smtp \
    imap ldap ftp sftp proxy";
/// Whoever has such a URL can use it.
const SECRET_URLS: &str = "webhook hook reset magic slack otp otpauth totp";
/// These end other words by chance, as in `bypass`. So they are cut only off a word that we know.
const SHORT_ENDINGS: &str = "pass pwd pw pin salt otp jwt dsn cred url uri webhook";
const OTHER_STARTS: &str = "root login mail email wifi new old temp tmp plain discord team";
const ACCOUNT_TABLES: &str = "user account admin member customer login";

/// What a column's type can hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Also JSON, arrays and the types of extensions.
    Text,
    Bytes,
    Uuid,
    Number,
    /// Such as a boolean, a time or an enum.
    NoSecret,
}

impl Kind {
    /// From `pg_type.typcategory`, and the type's OID under any domain.
    pub fn of(category: char, base_oid: u32) -> Self {
        const BYTEA: u32 = 17;
        const UUID: u32 = 2950;
        match (category, base_oid) {
            (_, BYTEA) => Self::Bytes,
            (_, UUID) => Self::Uuid,
            ('N', _) => Self::Number,
            ('B' | 'D' | 'T' | 'E' | 'G' | 'I' | 'R', _) => Self::NoSecret,
            _ => Self::Text,
        }
    }
}

/// `all_columns` are the names of the table's columns.
pub fn looks_secret<'a>(
    table: &str,
    all_columns: impl Iterator<Item = &'a str>,
    column: &str,
    kind: Kind,
) -> bool {
    let (table, column) = (Name::new(table), Name::new(column));
    let is_flag = column.0.len() > 1 && among("is has", &column.0[0]);
    if kind == Kind::NoSecret
        || is_flag
        || column.has("public publishable") && column.ends_in("key")
    {
        return false;
    }
    let is_card_number = table.has("card payment")
        && column.is_only("card cc number pan")
        && column.ends_in("number pan");
    if kind == Kind::Number {
        let is_code = column.ends_in("code")
            && (column.has("otp totp")
                || column.has_purpose()
                || column.0.len() == 1 && table.holds_secrets());
        return column.ends_in(SECRET_NUMBERS) || is_code || is_card_number;
    }
    if column.ends_in("id") {
        return kind == Kind::Text && is_session_id(&table, all_columns, &column);
    }
    if column.ends_in("url uri") {
        return column.has(SERVERS)
            || column.has(SECRET_URLS)
            || column.is_only("url uri target endpoint payload callback")
                && (table.has("webhook") || table.ends_in("database datasource broker"));
    }
    if kind == Kind::Text && column.0.len() > 1 && column.ends_in("webhook") {
        return true;
    }
    if column.ends_in(DESCRIPTIONS) && !column.has("encrypted") {
        return false;
    }
    let is_payload = column.is_only(&format!("session {PAYLOADS}"))
        && table.ends_in("session secret credential key token vault");
    column.names_a_secret()
        || is_card_number
        || column.ends_in("pass pin")
        || kind == Kind::Bytes && column.ends_in("key")
        || table.holds_secrets()
            && (column.is_only(CONTENTS) || column.ends_in("hash digest") || is_payload)
        || table.ends_in("token") && kind == Kind::Text && column.is_only("parent refresh access")
        || table.ends_in(ACCOUNT_TABLES) && column.is_only("hash")
        || table.ends_in("device client app application webhook") && column.is_only("key seed")
}

/// Where sessions expire and have no token, the cookie is their id.
fn is_session_id<'a>(
    table: &Name,
    all_columns: impl Iterator<Item = &'a str>,
    column: &Name,
) -> bool {
    if column.has("session") {
        return table.ends_in("session") || table.ends_in(ACCOUNT_TABLES);
    }
    column.0.len() == 1 && table.ends_in("session") && {
        let all = Vec::from_iter(all_columns.map(Name::new));
        all.iter().any(|it| it.has("expire expiry expiration payload"))
            && !all.iter().any(|it| it.ends_in("token key secret hash sid"))
    }
}

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| item == word)
}

fn singular(word: &str) -> &str {
    let is_plural = word.len() > 3 && word.ends_with('s') && !word.ends_with("ss");
    &word[..word.len() - usize::from(is_plural)]
}

/// The words of a name in small letters, without a plural's `s` or a number at the end.
struct Name(Vec<String>);

impl Name {
    fn new(name: &str) -> Self {
        let mut words = Vec::new();
        for word in split(name).map(str::to_lowercase) {
            let word = singular(word.trim_end_matches(|it: char| it.is_ascii_digit()));
            // Django and others write `apikey` and `emailconfirmation` as one word.
            let mut endings =
                CARRIERS.split(' ').chain(["session", "device", "confirmation", "id"]);
            let cut = endings.find_map(|ending| {
                word.strip_suffix(ending).filter(|start| ending != "id" || *start == "session")
            });
            let cut = cut.or_else(|| {
                let known =
                    [ACCOUNT_TABLES, KEY_OWNERS, PURPOSES, SERVERS, SECRET_URLS, OTHER_STARTS];
                let mut starts = SHORT_ENDINGS.split(' ').filter_map(|it| word.strip_suffix(it));
                starts.find(|start| known.iter().any(|list| among(list, singular(start))))
            });
            let (start, end) = word.split_at(cut.map_or(0, str::len));
            words.extend(
                [singular(start), end].into_iter().filter(|it| !it.is_empty()).map(String::from),
            );
        }
        Self(words)
    }

    fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| among(list, word))
    }

    fn ends_in(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| among(list, word))
    }

    fn is_only(&self, list: &str) -> bool {
        !self.0.is_empty() && self.0.iter().all(|word| among(list, word))
    }

    /// Whether it has one of [`CARRIERS`] with a purpose. An `api_error_code` is an error's code, so only
    /// a key may stand apart from its purpose, as in `ssh_host_key`.
    fn has_purpose(&self) -> bool {
        self.0.windows(2).any(|pair| among(PURPOSES, &pair[0]) && among(CARRIERS, &pair[1]))
            || self.has("key")
                && (self.has(PURPOSES) || self.has(KEY_OWNERS))
                && !self.has(LOOKUP_KEYS)
    }

    fn names_a_secret(&self) -> bool {
        let joined = LOOKALIKES.split(' ').fold(self.0.concat(), |text, it| text.replace(it, " "));
        SECRET_PARTS.split(' ').any(|part| joined.contains(part))
            || self.has(SECRET_WORDS)
            || self.has_purpose()
            || self.has("key code") && self.has("hash digest hashed challenge")
            || self.is_only("auth authorization header") && self.has("auth authorization")
    }

    /// For the name of a table.
    fn holds_secrets(&self) -> bool {
        self.names_a_secret() || self.has(SECRET_TABLES) || self.ends_in("key")
    }
}

/// Whether a stored text may be shown unasked. A document, in JSON or `hstore`, can have a secret under any of its keys.
pub fn is_harmless(text: &str) -> bool {
    let has_keys = text.trim_start().starts_with(['{', '[']) && text.contains("\":");
    !has_keys && !text.contains("\"=>") && !looks_random(text)
}

/// Shorter texts are codes that people type, such as an order's number.
const SHORTEST_RANDOM: usize = 16;

/// Whether a text holds a long stretch that looks random, or a URL with a password. A UUID does not count.
pub fn looks_random(text: &str) -> bool {
    let has_password = |stretch: &str| {
        let login =
            stretch.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.split_once('@'));
        login.is_some_and(|(login, _)| login.contains(':'))
    };
    let is_random = |stretch: &str| {
        let stretch = without_uuids(stretch);
        let pieces = stretch.split(|it: char| !it.is_ascii_alphanumeric());
        // Base64's own punctuation cuts a few letters off.
        pieces.filter(|piece| is_noise(piece.as_bytes())).map(str::len).sum::<usize>()
            >= SHORTEST_RANDOM * 3 / 4
    };
    let mut long = text.split_whitespace().filter(|stretch| stretch.len() >= SHORTEST_RANDOM);
    long.any(|stretch| has_password(stretch) || is_random(stretch))
}

fn without_uuids(text: &str) -> String {
    const SHAPE: &[u8] = b"00000000-0000-0000-0000-000000000000";
    let is_uuid = |window: &[u8]| {
        window.iter().zip(SHAPE).all(|(byte, shape)| match shape {
            b'-' => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
    };
    match text.as_bytes().windows(SHAPE.len()).position(is_uuid) {
        Some(at) => format!("{} {}", &text[..at], without_uuids(&text[at + SHAPE.len()..])),
        None => text.into(),
    }
}

/// Whether a run of letters and digits is neither words nor words with a number.
fn is_noise(piece: &[u8]) -> bool {
    let is_vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
    let opens_word = |at: usize| {
        let length = piece[at + 1..].iter().take_while(|it| it.is_ascii_lowercase()).count();
        length > 0 && piece[at..=at + length].iter().any(is_vowel)
    };
    let is_break = |&at: &usize| {
        let (before, byte) = (piece[at - 1], piece[at]);
        before.is_ascii_digit() != byte.is_ascii_digit()
            || before.is_ascii_lowercase() && byte.is_ascii_uppercase() && !opens_word(at)
    };
    let breaks = (1..piece.len()).filter(is_break).count();
    let has_one_case =
        !piece.iter().any(u8::is_ascii_lowercase) || !piece.iter().any(u8::is_ascii_uppercase);
    let is_unpronounceable = || {
        let rare = piece.iter().filter(|it| b"jqxz".contains(&it.to_ascii_lowercase())).count();
        piece.iter().filter(|it| is_vowel(it)).count() * 4 < piece.len()
            || rare >= 3
            || piece
                .split(|it| is_vowel(it) || it.is_ascii_digit())
                .any(|consonants| consonants.len() >= 6)
    };
    breaks >= 2 && breaks * 6 >= piece.len()
        || piece.len() >= SHORTEST_RANDOM && (breaks >= 2 && has_one_case || is_unpronounceable())
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::base::random::hex;

    #[test]
    fn a_column_is_judged_by_its_last_word_its_table_and_its_type() {
        let judge = |name: &str, kind| {
            let (table, column) = name.split_once('.').unwrap();
            looks_secret(table, ["id", "expires_at"].into_iter(), column, kind)
        };
        let cases = [
            (
                Kind::Text,
                true,
                "wp_users.user_pass AspNetUsers.PasswordHash AspNetUsers.SecurityStamp users.hash \
                users.remember_digest t.apikey t.APIKey t.signing_key t.backup_codes t.database_url t.pin \
                sessions.id sessions.payload session.sid password_resets.code credential.secret_data t.password2 \
                t.public_share_token t.ssh_host_key t.userpass t.dbpwd t.mongo_uri t.redis_url t.postgresurl \
                t.broker_url t.webhook_url t.slack_webhook webhooks.url",
            ),
            (
                Kind::Text,
                false,
                "t.token_type t.secretary t.tokenizer t.public_key t.idempotency_key settings.key \
                settings.value t.commit_hash t.country_code t.zipcode t.client_code members.card_number t.author \
                events.session_id t.passport_country t.has_password api_keys.name t.footprint t.hashtag t.monkey \
                t.api_error_code t.stripe_idempotency_key t.bypass t.compass t.avatar_url pages.url \
                t.webhook_id webhooks.name",
            ),
            (Kind::Number, true, "cards.pin t.verification_code otps.code"),
            (
                Kind::Number,
                false,
                "t.input_tokens t.token t.customer_key t.status_code recipes.salt",
            ),
            (Kind::Uuid, true, "t.reset_token api_keys.key"),
            (Kind::Uuid, false, "sessions.id t.token_id"),
            (Kind::Bytes, true, "t.wrapped_key"),
            (Kind::NoSecret, false, "t.password"),
        ];
        for (kind, expected, names) in cases {
            let wrong =
                Vec::from_iter(names.split(' ').filter(|name| judge(name, kind) != expected));
            assert!(wrong.is_empty(), "{wrong:?}");
        }
    }

    #[test]
    fn nearly_every_token_looks_random_in_each_usual_alphabet() {
        let encodings: [fn(&[u8]) -> String; 4] = [
            |bytes| hex(&bytes[..10]),
            |bytes| URL_SAFE_NO_PAD.encode(&bytes[..24]),
            |bytes| {
                bytes
                    .iter()
                    .map(|it| b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[usize::from(it % 32)] as char)
                    .collect()
            },
            |bytes| bytes.iter().map(|it| (b'a' + it % 26) as char).collect(),
        ];
        for encode in encodings {
            let tokens = (0..1000).map(|seed| encode(&Sha256::digest(seed.to_string())));
            let missed = Vec::from_iter(tokens.filter(|token| !looks_random(token)));
            assert!(missed.len() <= 20, "{missed:?}");
        }
        assert!(looks_random("postgres://app:PASSWORD@localhost/shop"));
    }

    #[test]
    fn names_codes_and_uuids_do_not_look_random() {
        for text in [
            "order:123e4567-e89b-12d3-a456-426614174000",
            "ORD-2024-000123-EU",
            "2024-01-02T10:00:00Z",
            "GetUserByIdAndName",
            "AWAITING_CUSTOMER_REPLY",
            "internationalization",
            "penelope.smith1984@example.com",
            "https://example.com/products/winter-jacket-2024",
            "America/Argentina/Buenos_Aires",
            "Windows10Enterprise",
        ] {
            assert!(!looks_random(text), "{text}");
        }
    }
}
