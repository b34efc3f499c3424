pub fn join(items: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        text.push_str(if index == 0 { "" } else { separator });
        text.push_str(item.as_ref());
    }
    text
}
