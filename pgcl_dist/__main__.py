from pgcl_dist.cli import main

main()
