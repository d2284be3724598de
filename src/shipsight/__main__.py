from shipsight.cli import main

main()
