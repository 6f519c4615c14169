#!/bin/sh
exec oodgate mood pixel "$(dirname "$0")/brain" "$1" --out "$2"
