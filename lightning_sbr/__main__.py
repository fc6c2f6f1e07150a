from lightning_sbr.cli import main

main()
