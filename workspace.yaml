load_from:
  - python_module:
      module_name: audit_assets.definitions
      location_name: audit_assets
