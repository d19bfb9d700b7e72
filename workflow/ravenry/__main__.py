from ravenry.cli.main import main

raise SystemExit(main())
