from hyperfill.cli import main

main()
