use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, ImplItem, ItemImpl, Result, Type};

use crate::step::Step;

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut block: ItemImpl = syn::parse2(item)?;
    let (mut name, mut limits) = (None::<Expr>, None::<Expr>);
    syn::meta::parser(|option| {
        match option.path.require_ident()?.to_string().as_str() {
            "name" => name = Some(option.value()?.parse()?),
            "limits" => limits = Some(option.value()?.parse()?),
            _ => return Err(crate::unknown("option", option.path.require_ident()?, &["name".into(), "limits".into()])),
        }
        Ok(())
    })
    .parse2(options)?;
    let methods =
        block.items.iter_mut().filter_map(|item| if let ImplItem::Fn(method) = item { Some(method) } else { None });
    let steps: Vec<_> = methods.filter_map(|method| Step::take(method).transpose()).collect::<Result<_>>()?;
    let Some(start) = steps.iter().find(|step| step.is_start) else {
        return Err(Error::new_spanned(&block.self_ty, "a flow needs a step with `#[start]`"));
    };
    let name = match (name, &*block.self_ty) {
        (Some(name), _) => quote!(#name),
        (None, Type::Path(path)) => {
            path.path.segments.last().map(|last| last.ident.to_string()).map(|name| quote!(#name)).unwrap_or_default()
        }
        (None, other) => return Err(Error::new_spanned(other, "name this flow with `#[flow(name = \"…\")]`")),
    };
    let constants = steps.iter().map(Step::constant);
    let input = &start.input;
    let limits = limits.iter();
    let additions = steps.iter().map(|step| step.add_to_graph(&steps)).collect::<Result<Vec<_>>>()?;
    let (generics, _, bounds) = block.generics.split_for_impl();
    let target = &block.self_ty;
    Ok(quote! {
        #block

        impl #generics #target #bounds {
            #(#constants)*

            /// The flow, ready to run.
            pub fn into_flow(self) -> ::stepkeep::Result<::stepkeep::Flow<#input>, ::stepkeep::Error> {
                let this = ::std::sync::Arc::new(self);
                let graph = ::stepkeep::Graph::<_, #input>::new(#name) #(.limits(#limits))*;
                #(#additions)*
                graph.build()
            }
        }
    })
}
