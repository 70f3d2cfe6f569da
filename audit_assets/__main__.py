from audit_assets.cli import main

main(prog_name="audit-assets")
