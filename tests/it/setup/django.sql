-- In the style of a Django project with REST framework, allauth and django-otp. A comment marks each secret.
CREATE TABLE auth_user (
  id serial PRIMARY KEY, username varchar(150), is_superuser boolean, last_login timestamptz, date_joined timestamptz,
  password varchar(128) -- secret
);
CREATE TABLE auth_permission (id serial PRIMARY KEY, name varchar(255), codename varchar(100));
CREATE TABLE django_session (
  session_key varchar(40) PRIMARY KEY, -- secret
  session_data text, -- secret
  expire_date timestamptz);
CREATE TABLE authtoken_token (
  key varchar(40) PRIMARY KEY, -- secret
  created timestamptz, user_id int REFERENCES auth_user);
CREATE TABLE otp_totp_totpdevice (
  id serial PRIMARY KEY, name varchar(64), confirmed boolean, step smallint, digits smallint, last_t bigint,
  key varchar(80), -- secret
  user_id int REFERENCES auth_user);
CREATE TABLE account_emailconfirmation (
  id serial PRIMARY KEY, sent timestamptz,
  key varchar(64) -- secret
);
CREATE TABLE socialaccount_socialapp (
  id serial PRIMARY KEY, provider varchar(30), client_id varchar(191),
  secret varchar(191) -- secret
);
CREATE TABLE constance_config (id serial PRIMARY KEY, key varchar(255), value text);
CREATE TABLE shop_coupon (id serial PRIMARY KEY, code varchar(20), postal_code varchar(10));
INSERT INTO auth_user (username, password, date_joined) VALUES ('ada', 'canary', now());
INSERT INTO otp_totp_totpdevice (name, key, user_id) VALUES ('phone', 'canary', 1);
