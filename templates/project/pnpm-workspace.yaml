# pnpm asks about each package that has an install script. These work without theirs.
allowBuilds:
  esbuild: false
  stillpoint: false
