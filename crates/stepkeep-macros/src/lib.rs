//! The attributes of the `stepkeep` crate. Each is shorthand for calls that you could write yourself.

mod flow;
mod step;
mod tool;

use proc_macro::TokenStream;

/// Makes a flow of an `impl` block.
///
/// Each step is an `async fn(&self, cx: Context<S>, input: In) -> Result<Out>`, where `input` may be left
/// out if it is `()`. It gets a constant, such as `Self::DRAFT` for `draft`, to use with `Next::goto`. The
/// type gets `into_flow(self)`. The flow has the type's name, or that of `#[flow(name = "…")]`.
///
/// | Attribute | The step runs |
/// |---|---|
/// | `#[start]` | When the flow starts, with its input |
/// | `#[listen(a)]`, `#[listen(a, b)]` | Each time that any of these passes a value on |
/// | `#[listen(all(a, b))]`, `settled(…)`, `first(…)` | As `Listen::all` and its kin say |
/// | `#[listen(state(closure))]` | As `Node::when` says |
/// | `#[router(…)]` | As with `listen`; by custom, it returns a `Next` |
/// | `#[step]` | Only when another goes to it |
///
/// Any of them also takes `retry = 3`, `backoff = DURATION`, `timeout = DURATION` and `on_error = step`.
/// A step may go to those whose constants its body names, and to those of `goto(a, b)`.
/// `#[flow(limits = LIMITS)]` sets budgets.
#[proc_macro_attribute]
pub fn flow(options: TokenStream, item: TokenStream) -> TokenStream {
    flow::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a tool of an `async fn`, described by its doc comment and with a schema from its parameters.
///
/// The name then stands for the tool, and `name::call(…)` for the function. It returns a value or a
/// `Result`. A parameter may have a doc comment too, and one named `idempotency_key` gets the call's key.
///
/// A tool is destructive unless it says `#[tool(read)]` or `#[tool(write)]`. Every other method of `Tool`
/// works the same way, as in `#[tool(write, idempotent, retry = 3)]`. One that takes two values is written as a call:
/// `rate_limit(5, SECOND)`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// What an option passes to the method of its name: nothing, `= value`, or `(one, two)`.
fn arguments(option: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<proc_macro2::TokenStream> {
    if option.input.peek(syn::token::Paren) {
        let values;
        syn::parenthesized!(values in option.input);
        return values.parse();
    }
    let value = option.input.peek(syn::Token![=]).then(|| option.value()?.parse::<syn::Expr>()).transpose()?;
    Ok(quote::quote!(#value))
}

/// Names the nearest of `known`, or else lists them.
fn unknown(what: &str, name: &syn::Ident, known: &[String]) -> syn::Error {
    let written = name.to_string();
    let nearest = known
        .iter()
        .map(|known| (strsim::osa_distance(&written, known), known))
        .min()
        .filter(|(distance, _)| *distance <= 2);
    let hint = nearest
        .map_or_else(|| format!("known are {}", known.join(", ")), |(_, near)| format!("did you mean `{near}`?"));
    syn::Error::new(name.span(), format!("there is no {what} `{written}`; {hint}"))
}
