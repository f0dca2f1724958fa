branch: main
read_only: false
