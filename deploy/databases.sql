-- Run once by a superuser, in psql, with the new role's password in AUDIT_ASSETS_DB_PASSWORD.
\getenv password AUDIT_ASSETS_DB_PASSWORD
create role audit_assets login password :'password';
create database warehouse owner audit_assets encoding 'UTF8' template template0;
create database operations owner audit_assets encoding 'UTF8' template template0;
