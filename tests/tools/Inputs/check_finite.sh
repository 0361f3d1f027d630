# Runs each entry point of not_finite.mlir on the target $1, and prints all that argand-run says.
argand-compile "$(dirname "$0")/not_finite.mlir" -o m.argand --target "$1"
argand-run m.argand --steps 64 --outputs data >/dev/null
for entry in middle overflow pole input state opaque harmless; do
  rm -f saved
  argand-run m.argand --entry $entry --data data --steps 5 --check-finite --save saved 2>&1 >/dev/null
  echo "$entry exits with $?$(test -e saved && echo ' and saves')"
done
