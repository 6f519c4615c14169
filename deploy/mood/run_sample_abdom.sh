#!/bin/sh
exec oodgate mood sample "$(dirname "$0")/abdom" "$1" --out "$2"
