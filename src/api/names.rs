//! The spellings that Kubernetes accepts for names, label keys and label values.

const MAX_LABEL_CHARS: usize = 63;
const MAX_SUBDOMAIN_CHARS: usize = 253;

/// A namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_CHARS && is_dns_word(text)
}

/// The name of most other objects.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_CHARS && text.split('.').all(is_dns_word)
}

/// A label key, a taint key or a resource name: `name` or `prefix/name`.
pub fn is_qualified_name(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

/// A resource that is not one of Kubernetes' own, such as `nvidia.com/gpu`.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

/// The value of a label or a taint, which may be empty.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty()
        || text.len() <= MAX_LABEL_CHARS && is_word(text, char::is_ascii_alphanumeric, "-_.")
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_word(text: &str, is_letter: fn(&char) -> bool, joiners: &str) -> bool {
    text.starts_with(|c| is_letter(&c))
        && text.ends_with(|c| is_letter(&c))
        && text.chars().all(|c| is_letter(&c) || joiners.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualified_names_have_at_most_one_lower_case_prefix() {
        for good in ["gpu", "CriticalAddonsOnly", "nvidia.com/mig-1g.10gb"] {
            assert!(is_qualified_name(good), "{good}");
        }
        for bad in ["", "/a", "a/", "a/b/c", "NVIDIA.com/gpu", "a b", "-a", "é"] {
            assert!(!is_qualified_name(bad), "{bad}");
        }
    }

    #[test]
    fn object_names_cannot_leave_their_url_segment() {
        assert!(is_dns_subdomain("ip-10-0-0-1.internal"));
        for bad in ["", ".", "..", "../secrets", "a?watch=1", "a%2Fb", "a..b"] {
            assert!(!is_dns_subdomain(bad), "{bad}");
        }
    }

    #[test]
    fn label_values_end_at_63_characters() {
        assert!(is_label_value(&"a".repeat(63)));
        assert!(!is_label_value(&"a".repeat(64)));
    }
}
