packages:
  - local: ../shop_rules
