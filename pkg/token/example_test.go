package token_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func ExampleToken() {
	t := token.Token{Value: "secret", Expiry: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}
	fmt.Printf("%#v\n", t)
	// Output: [redacted token, expires 2030-01-02T03:04:05Z]
}

func ExampleRemedy() {
	err := token.ErrLogin.Errorf("the SSO login has expired").WithRemedy("run: aws sso login")

	if errors.Is(err, token.ErrLogin) {
		fmt.Println(err)
		fmt.Println(token.Remedy(err))
	}
	// Output:
	// the SSO login has expired
	// run: aws sso login
}
