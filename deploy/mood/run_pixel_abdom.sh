#!/bin/sh
exec oodgate mood pixel "$(dirname "$0")/abdom" "$1" --out "$2"
