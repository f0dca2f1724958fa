from omk_runtime.cli import main

main()
