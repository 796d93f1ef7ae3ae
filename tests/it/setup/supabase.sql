-- In the style of a Supabase project. A comment marks each secret.
CREATE SCHEMA auth;
CREATE TABLE auth.users (
  id uuid PRIMARY KEY, email varchar(255), email_change varchar(255), recovery_sent_at timestamptz, raw_user_meta_data jsonb,
  encrypted_password varchar(255), -- secret
  confirmation_token varchar(255), -- secret
  recovery_token varchar(255), -- secret
  email_change_token_new varchar(255), -- secret
  phone_change_token varchar(255), -- secret
  reauthentication_token varchar(255) -- secret
);
CREATE TABLE auth.sessions (id uuid PRIMARY KEY, user_id uuid, not_after timestamptz, user_agent text);
CREATE TABLE auth.refresh_tokens (
  id bigserial PRIMARY KEY, user_id varchar(255), session_id uuid, revoked boolean,
  token varchar(255), -- secret
  parent varchar(255) -- secret
);
CREATE TABLE auth.mfa_factors (
  id uuid PRIMARY KEY, friendly_name text,
  secret text -- secret
);
CREATE TABLE auth.flow_state (
  id uuid PRIMARY KEY, provider_type text, authentication_method text,
  auth_code text, -- secret
  code_challenge text, -- secret
  provider_access_token text -- secret
);
CREATE TABLE profiles (
  id uuid PRIMARY KEY REFERENCES auth.users, username text, avatar_url text,
  openai_api_key text -- secret
);
