use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Pat, Result, Type};

const OPTIONS: [&str; 13] = [
    "read",
    "write",
    "idempotent",
    "approval",
    "retry",
    "timeout",
    "once",
    "undo",
    "verify",
    "verify_or_resend",
    "rate_limit",
    "max_concurrency",
    "remind",
];

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut function: ItemFn = syn::parse2(item)?;
    let (name, description) = (function.sig.ident.clone(), doc(&function.attrs));
    if function.sig.asyncness.is_none() || !function.sig.generics.params.is_empty() {
        return Err(Error::new_spanned(&name, "a tool is an `async fn` with no generics"));
    }
    if description.is_empty() {
        return Err(Error::new_spanned(&name, "a tool needs a doc comment: that is what the model is told about it"));
    }
    let mut settings = Vec::new();
    syn::meta::parser(|option| {
        let method = option.path.require_ident()?;
        if !OPTIONS.iter().any(|known| method == known) {
            return Err(crate::unknown("option", method, &OPTIONS.map(String::from)));
        }
        let arguments = crate::arguments(&option)?;
        settings.push(quote!(.#method(#arguments)));
        Ok(())
    })
    .parse2(options)?;

    let (mut fields, mut passed) = (Vec::new(), Vec::new());
    for input in &mut function.sig.inputs {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a tool takes no `self`; use `Tool::new` with a closure"));
        };
        let (Pat::Ident(parameter), kind) = (&*input.pat, &input.ty) else {
            return Err(Error::new_spanned(&input.pat, "a parameter needs a plain name"));
        };
        let (parameter, attributes) = (&parameter.ident, std::mem::take(&mut input.attrs));
        match &**kind {
            Type::Reference(_) => {
                return Err(Error::new_spanned(kind, "a tool owns its arguments: write `String` for `&str`"));
            }
            _ if parameter == "idempotency_key" => passed.push(quote!(_try.idempotency_key)),
            _ => {
                fields.push(quote!(#(#attributes)* #parameter: #kind));
                passed.push(quote!(_arguments.#parameter));
            }
        }
    }
    let (visibility, text) = (function.vis.clone(), name.unraw().to_string());
    function.sig.ident = Ident::new("call", name.span());
    Ok(quote! {
        #[doc = #description]
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        #visibility struct #name;

        impl #name {
            #function
        }

        impl ::core::convert::From<#name> for ::stepkeep::Tool {
            fn from(_: #name) -> Self {
                #[allow(unused_imports)]
                use ::stepkeep::__private::{Plain as _, schemars as __schemars, serde as __serde};
                #[derive(__serde::Serialize, __serde::Deserialize, __schemars::JsonSchema)]
                #[serde(crate = "__serde", deny_unknown_fields)]
                #[schemars(crate = "__schemars")]
                struct __Arguments { #(#fields,)* }
                let call = |_arguments: __Arguments, _try: ::stepkeep::Try| async move {
                    ::stepkeep::__private::Output(#name::call(#(#passed),*).await).result()
                };
                Self::new(#text, #description, call) #(#settings)*
            }
        }
    })
}

fn doc(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).filter_map(|attribute| {
        let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &attribute.meta.require_name_value().ok()?.value else {
            return None;
        };
        Some(line.value().trim().to_owned())
    });
    lines.collect::<Vec<_>>().join("\n").trim().into()
}
