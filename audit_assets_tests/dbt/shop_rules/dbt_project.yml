name: shop_rules
