"""A plugin whose function can be made to quote its token in an error."""

from dbt.adapters.duckdb.plugins import BasePlugin


class Plugin(BasePlugin):
    def initialize(self, plugin_config):
        self.token = plugin_config["api_token"]

    def configure_cursor(self, cursor):
        cursor.execute(f"create or replace temp macro sign_in() as error('Refused {self.token}')")
