#!/bin/sh
# Stands in for a payment service: it adds one line to ledger.txt.
set -eu
printf '%s %s %s\n' "$STEPKEEP_IDEMPOTENCY_KEY" "$1" "$2" >> ledger.txt
printf 'Refunded %s for order %s\n' "$2" "$1"
