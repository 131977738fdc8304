package keyring

import "fmt"

// Format prints the inner store's type, and never the key.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "keyring.Store{%T}", s.inner) }
