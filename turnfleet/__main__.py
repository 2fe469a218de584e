from turnfleet.cli import main

main(prog_name="turnfleet")
