package fakecloud

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// A GoogleUser is a person's login: a refresh token for the scopes that gcloud
// asks for.
type GoogleUser struct {
	Email                  string
	ClientID, ClientSecret string
	RefreshToken           string

	// TokenURI is the fake's. Real files have none; clear it to match them.
	TokenURI string
}

// AddGoogleUser signs a person in to Google.
func (c *Cloud) AddGoogleUser(email string) GoogleUser {
	c.mu.Lock()
	defer c.mu.Unlock()
	u := GoogleUser{
		Email:        email,
		ClientID:     "fakecloud.apps.googleusercontent.com",
		ClientSecret: c.newSecret("client-"),
		RefreshToken: "1//" + c.newSecret("refresh-"),
		TokenURI:     c.URL + "/token",
	}
	c.google.users[u.RefreshToken] = u
	return u
}

// RequireReauth makes a refresh token fail with invalid_rapt, as it does when
// an organisation's session length has run out. Only [Cloud.ReauthProof] helps.
func (c *Cloud) RequireReauth(refreshToken string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.reauth[refreshToken] = c.newSecret("rapt-")
}

// ReauthProof returns what the user gets by reauthenticating, which gcloud saves
// as rapt_token. It works until the next [Cloud.RequireReauth].
func (c *Cloud) ReauthProof(refreshToken string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.google.reauth[refreshToken]
}

// JSON returns the login as Application Default Credentials.
func (u GoogleUser) JSON() []byte {
	file := object{
		"type":          "authorized_user",
		"client_id":     u.ClientID,
		"client_secret": u.ClientSecret,
		"refresh_token": u.RefreshToken,
	}
	if u.TokenURI != "" {
		file["token_uri"] = u.TokenURI
	}
	return marshal(file)
}

// WriteGcloud saves the login in gcloud's directory dir, as the account of the
// named configuration, and makes that one active. It leaves out the SQLite
// stores, which the real gcloud needs.
func (u GoogleUser) WriteGcloud(dir, configuration string) error {
	u.TokenURI = ""
	return writeGcloud(dir, configuration, u.Email, u.JSON())
}

// A ServiceAccountKey is a private key of a service account.
type ServiceAccountKey struct {
	Email      string
	PrivateKey string // PEM
	TokenURI   string // the fake's

	// ID names the key to [Cloud.Revoke].
	ID string
}

// AddServiceAccountKey makes a key for a service account, such as
// ci@example-project.iam.gserviceaccount.com.
func (c *Cloud) AddServiceAccountKey(email string) ServiceAccountKey {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	k := ServiceAccountKey{
		Email:      email,
		PrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
		TokenURI:   c.URL + "/token",
		ID:         keyID(&key.PublicKey),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.keys[email] = append(c.google.keys[email], &key.PublicKey)
	// One line stands for the key, since JSON and logs escape the line ends.
	c.secrets = append(c.secrets, strings.Split(k.PrivateKey, "\n")[10])
	return k
}

func keyID(key *rsa.PublicKey) string { return hexSHA256(key.N.Bytes())[:40] }

// JSON returns the key file.
func (k ServiceAccountKey) JSON() []byte {
	return marshal(object{
		"type":            "service_account",
		"project_id":      projectOf(k.Email),
		"private_key_id":  k.ID,
		"private_key":     k.PrivateKey,
		"client_email":    k.Email,
		"client_id":       numericID(k.Email),
		"token_uri":       k.TokenURI,
		"universe_domain": "googleapis.com",
	})
}

// WriteGcloud is [GoogleUser.WriteGcloud] for an activated service account.
func (k ServiceAccountKey) WriteGcloud(dir, configuration string) error {
	return writeGcloud(dir, configuration, k.Email, k.JSON())
}

func writeGcloud(dir, configuration, account string, credentials []byte) error {
	return errors.Join(
		writeFile(filepath.Join(dir, "legacy_credentials", account, "adc.json"), credentials),
		writeFile(filepath.Join(dir, "configurations", "config_"+configuration), fmt.Appendf(nil, "[core]\naccount = %s\n", account)),
		writeFile(filepath.Join(dir, "active_config"), []byte(configuration)),
	)
}
