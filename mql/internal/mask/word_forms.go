package mask

import (
	"bytes"
	"slices"
	"strings"
)

// This file distinguishes a generated secret from the other words that mix letters and digits.

// looksRandom reports whether word has both cases and a digit, and is not an identifier.
func looksRandom(word []byte) bool {
	const minRandomBytes = 8
	return len(word) >= minRandomBytes && slices.ContainsFunc(word, isDigit) && slices.ContainsFunc(word, isUpper) &&
		slices.ContainsFunc(word, isLower) && !isPronounceable(word)
}

// acronyms count as words in an identifier, as in "HmacSHA256".
var acronyms = newWordSet(`sha aes rsa ecdsa pbkdf pkcs gcm tls ssl http https api jwt aws utf json`)

// isPronounceable reports whether most letters of identifier belong to words with vowels, as in "OAuth2Client".
func isPronounceable(identifier []byte) bool {
	const minWordBytes, maxBytesPerVowel, maxFragmentCount = 3, 6, 2
	letterCount, pronounceableCount, longestWordBytes, fragmentCount := 0, 0, 0, 0
	for word, rest := cutWord(identifier); len(word) > 0; word, rest = cutWord(rest) {
		vowelCount := 0
		for _, c := range word {
			if strings.IndexByte("aeiouy", toLower(c)) >= 0 {
				vowelCount++
			}
		}
		letterCount += len(word)
		isWord := len(word) >= minWordBytes && isLower(word[1]) && vowelCount*maxBytesPerVowel >= len(word)
		if isWord || acronyms.containsAllWords(word, "") {
			pronounceableCount += len(word)
			longestWordBytes = max(longestWordBytes, len(word))
		} else {
			fragmentCount++
		}
	}
	return longestWordBytes > minWordBytes && fragmentCount <= maxFragmentCount && 3*pronounceableCount >= 2*letterCount
}

// hasNameForm recognizes "db-main-2" and "OAuth2Client", but not "hunter2" or "Summer2024".
func hasNameForm(word []byte) bool {
	if !slices.ContainsFunc(word, isUpper) {
		return bytes.ContainsAny(word, "-_./")
	}
	return isLetter(word[len(word)-1]) && isPronounceable(word)
}

// hasIDForm recognizes a long hexadecimal number, a UUID and a ULID.
func hasIDForm(word []byte) bool {
	const minHexBytes, ulidBytes = 12, 26
	isNotHex := func(c byte) bool { return !isDigit(c) && c != '-' && toLower(c)-'a' >= 6 }
	return len(word) >= minHexBytes && !slices.ContainsFunc(word, isNotHex) ||
		len(word) == ulidBytes && isDigit(word[0]) && !slices.ContainsFunc(word, isLower)
}

// hasPathForm recognizes a path, a URL and a product's version, such as "Build/TP1A.2206". Base64 has "/" but no ".".
// It also recognizes the date of an access log.
func hasPathForm(word []byte) bool {
	isDate := len(word) >= len("10/Jan/2027") && isNumeral(word[:2]) && word[2] == '/' && word[6] == '/'
	return isDate || hasPrefix(word, "/") || hasPrefix(word, "~/") || bytes.Contains(word, []byte("://")) ||
		bytes.IndexByte(word, '/') >= 0 && bytes.IndexByte(word, '.') >= 0
}

// hasPercentEscape reports whether word is encoded, and so is classified only after decoding.
func hasPercentEscape(word []byte) bool {
	for i, c := range word {
		if c != '%' {
			continue
		}
		if _, length := decodeByte(word[i:]); length > 1 {
			return true
		}
	}
	return false
}
