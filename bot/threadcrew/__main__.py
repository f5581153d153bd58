from threadcrew.cli import main

main()
