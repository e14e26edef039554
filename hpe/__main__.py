from hpe.jobs.cli import main

main()
