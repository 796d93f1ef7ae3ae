-- In the style of a Prisma schema with Auth.js. A comment marks each secret.
CREATE TABLE "User" (
  id text PRIMARY KEY, email text, "emailVerified" timestamp(3), "passwordChangedAt" timestamp(3), "stripeCustomerId" text,
  "hashedPassword" text, -- secret
  "twoFactorSecret" text, -- secret
  "backupCodes" text -- secret
);
CREATE TABLE "Account" (
  id text PRIMARY KEY, "userId" text REFERENCES "User", "providerAccountId" text, token_type text, scope text,
  refresh_token text, -- secret
  id_token text, -- secret
  expires_at int);
CREATE TABLE "Session" (
  id text PRIMARY KEY, "userId" text REFERENCES "User", expires timestamp(3),
  "sessionToken" text -- secret
);
CREATE TABLE "ApiKey" (
  id text PRIMARY KEY, note text, prefix text,
  "hashedKey" text -- secret
);
CREATE TABLE "Credential" (
  id serial PRIMARY KEY, type text,
  key jsonb -- secret
);
CREATE TABLE "FeatureFlag" (key text PRIMARY KEY, "sortKey" text, "publicKey" text);
CREATE TABLE _prisma_migrations (id varchar(36) PRIMARY KEY, checksum varchar(64), migration_name varchar(255));
