from stylekit.cli import main

raise SystemExit(main())
