from analyzer._cli import main

main()
