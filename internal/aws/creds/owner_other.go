//go:build !unix

package creds

import "os"

// takeOwner has nothing to do: a new file inherits the access rules of its directory.
func takeOwner(*os.File, string) {}
