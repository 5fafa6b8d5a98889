from pinncheck.cli import main

main()
