package authority

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
)

// sealedPrefix begins the value of a secret parameter, as it is stored and shown.
const sealedPrefix = "sealed:"

// Key seals secret parameters and grants artifacts.
type Key [32]byte

// KeyOf returns the key that a random text stands for.
func KeyOf(text string) Key { return sha256.Sum256([]byte(text)) }

func (k Key) derive(purpose string, parts ...string) []byte {
	mac := hmac.New(sha256.New, k[:])
	fmt.Fprintf(mac, "%s %q", purpose, parts)
	return mac.Sum(nil)
}

// Grant returns what lets its holder download one artifact.
func (k Key) Grant(sha256 string) string {
	return base64.RawURLEncoding.EncodeToString(k.derive("artifact", sha256)[:24])
}

// Fingerprint returns eight hexadecimal digits that identify the key, and reveal nothing of it.
func (k Key) Fingerprint() string { return fmt.Sprintf("%.4x", k.derive("fingerprint")) }

// newCipher returns a cipher that is specific to one parameter of one cluster, so a sealed value is of no use in
// another.
func (k Key) newCipher(cluster, name string) cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("parameter", cluster, name)) // the key has a valid size
	gcm, _ := cipher.NewGCM(block)                                  // and so has the block
	return gcm
}

// IsSealed reports whether a value has the form that [Key.Seal] gives.
func IsSealed(value string) bool { return strings.HasPrefix(value, sealedPrefix) }

// Seal encrypts a parameter's value. Equal arguments give equal results, so that a plan can tell whether it has
// changed.
func (k Key) Seal(cluster, name, value string) string {
	gcm := k.newCipher(cluster, name)
	nonce := k.derive("nonce", cluster, name, value)[:gcm.NonceSize()]
	sealed := gcm.Seal(nonce[:len(nonce):len(nonce)], nonce, []byte(value), nil)
	return sealedPrefix + base64.RawURLEncoding.EncodeToString(sealed)
}

// Unseal is the inverse of Seal.
func (k Key) Unseal(cluster, name, sealed string) (string, error) {
	data, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(sealed, sealedPrefix)) // a part of it does not open
	if gcm := k.newCipher(cluster, name); len(data) >= gcm.NonceSize() {
		if value, err := gcm.Open(nil, data[:gcm.NonceSize()], data[gcm.NonceSize():], nil); err == nil {
			return string(value), nil
		}
	}
	return "", fmt.Errorf("the secret parameter %.100q of %s was sealed for another cluster or name, "+
		"or with another %s; give its value again", name, cluster, keyFile)
}
