-- In the style of a Rails application with Devise, Doorkeeper and Active Storage. A comment marks each secret.
CREATE TABLE users (
  id bigserial PRIMARY KEY, email varchar UNIQUE, name varchar, country_code varchar, sign_in_count int,
  reset_password_sent_at timestamp, otp_required_for_login boolean, unconfirmed_email varchar, last_sign_in_ip inet,
  password_digest varchar NOT NULL, -- secret
  encrypted_password varchar, -- secret
  reset_password_token varchar, -- secret
  remember_digest varchar, -- secret
  otp_secret varchar, -- secret
  otp_backup_codes varchar[], -- secret
  updated_at timestamp);
CREATE TABLE api_keys (
  id bigserial PRIMARY KEY, user_id bigint REFERENCES users, name varchar, last_used_at timestamp,
  value varchar -- secret
);
CREATE TABLE webhooks (
  id bigserial PRIMARY KEY, idempotency_key varchar, payload jsonb,
  url varchar, -- secret
  hmac_key varchar -- secret
);
CREATE TABLE oauth_access_tokens (
  id bigserial PRIMARY KEY, scopes varchar, expires_in int,
  token varchar, -- secret
  previous_refresh_token varchar -- secret
);
CREATE TABLE sessions (
  id bigserial PRIMARY KEY, user_agent varchar,
  session_id varchar, -- secret
  data text -- secret
);
CREATE TABLE active_storage_blobs (id bigserial PRIMARY KEY, key varchar, filename varchar, checksum varchar);
CREATE TABLE ar_internal_metadata (key varchar PRIMARY KEY, value varchar);
CREATE TABLE completions (id bigserial PRIMARY KEY, prompt_tokens int, token_usage jsonb, commit_hash varchar);
INSERT INTO users (email, name, password_digest) VALUES ('ada@example.com', 'Ada', 'canary');
