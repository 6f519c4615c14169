#!/bin/sh
exec oodgate mood sample "$(dirname "$0")/brain" "$1" --out "$2"
