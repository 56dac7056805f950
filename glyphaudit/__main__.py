from glyphaudit.cli import main

main()
